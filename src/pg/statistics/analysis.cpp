#include "pg/statistics/analysis.hpp"

#include "pg/base/names.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/compat.hpp"
#include "pg/remote/silence.hpp"
#include "pg/statistics/stand_ins.hpp"

extern "C" {
#include "catalog/indexing.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_statistic.h"
#include "utils/array.h"
}

namespace spindle::pg {
namespace {

// PostgreSQL's rule for the size of a sample.
constexpr double kRowsPerTargetUnit = 300;
constexpr double kFewestRowsOfMember = 100;

constexpr const char* kLargestTarget = R"(
  SELECT greatest($2::int, (SELECT max(stxstattarget) FROM pg_statistic_ext WHERE stxrelid = $1::oid), max(attstattarget))
  FROM pg_attribute
  WHERE attrelid = ANY ($1::oid || ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = $1::oid)))";

struct Member {
  RelationName name;
  Sample sample;

  static auto fields(auto& self) { return std::tie(self.name, self.sample); }
};

struct Findings {
  RelationName table;
  bool only_size = false;
  std::vector<std::string> columns;
  int default_target = 0;
  std::vector<Member> members;  // The table's own sample, if it has one, comes first.

  static auto fields(auto& self) {
    return std::tie(self.table, self.only_size, self.columns, self.default_target, self.members);
  }
};

void run_analyze(Oid relid, const Findings& findings) {
  std::vector<std::pair<Oid, const Sample*>> samples;
  samples.reserve(findings.members.size());
  for (const Member& member : findings.members)
    samples.emplace_back(member.name.resolve(AccessShareLock), &member.sample);
  const Scoped target{default_statistics_target, findings.default_target};
  const StandIns stand_ins{samples};
  call([&] {
    List* columns = NIL;
    for (const std::string& name : findings.columns) columns = lappend(columns, makeString(pstrdup(name.c_str())));
    VacuumParams options{.options = VACOPT_ANALYZE, .log_min_duration = -1};
    analyze_rel(relid, nullptr, &options, columns, true, nullptr);
  });
}

void correct_column(Relation catalog, Oid relid, AttrNumber column, const StoredColumn& stored) {
  HeapTuple entry = SearchSysCacheCopy3(STATRELATTINH, relid, Int16GetDatum(column), BoolGetDatum(false));
  if (entry == nullptr || stored.values == 0) return;
  constexpr double kRoundingError = 1e-6;
  reinterpret_cast<Form_pg_statistic>(GETSTRUCT(entry))->stawidth =
      static_cast<int32>(stored.bytes / stored.values + kRoundingError);
  for (int slot = 0; slot < STATISTIC_NUM_SLOTS; ++slot) {
    bool is_null = false;
    const Datum kind = heap_getattr(entry, Anum_pg_statistic_stakind1 + slot, RelationGetDescr(catalog), &is_null);
    if (DatumGetInt16(kind) != STATISTIC_KIND_CORRELATION) continue;
    int place = Anum_pg_statistic_stanumbers1 + slot;
    Datum number = Float4GetDatum(static_cast<float4>(stored.correlation));
    Datum numbers = PointerGetDatum(construct_array(&number, 1, FLOAT4OID, sizeof(float4), true, TYPALIGN_INT));
    entry = heap_modify_tuple_by_cols(entry, RelationGetDescr(catalog), 1, &place, &numbers, &is_null);
  }
  CatalogTupleUpdate(catalog, &entry->t_self, entry);
}

void correct_columns(Relation table, const std::vector<StoredColumn>& columns) {
  const OpenRelation catalog{StatisticRelationId, RowExclusiveLock};
  for (size_t position = 0, i = 0; std::cmp_less(i, RelationGetNumberOfAttributes(table)); ++i) {
    const auto* column = TupleDescAttr(RelationGetDescr(table), static_cast<int>(i));
    if (column->attisdropped) continue;
    const StoredColumn& stored = columns.at(position++);
    call([&] { correct_column(catalog.get(), table->rd_id, column->attnum, stored); });
  }
}

void set_size(Relation relation, double rows, double pages) {
  call([=] { compat::set_size(relation, static_cast<BlockNumber>(std::min<double>(pages, INT32_MAX)), rows); });
}

// The counts of live and dead rows stay those of the rows stored here, which they follow from now on.
void count_own_rows(Relation table, const Sample& sample, int64_t dead) {
  const auto own = std::ranges::find(sample.rows_by_node, this_node(), &NodeRows::node);
  const auto live = own != sample.rows_by_node.end() ? static_cast<int64_t>(own->rows) : 0;
  call([=] { compat::report_analysis(table, live, dead); });
}

void adopt_findings(core::Reader& request, core::Writer& /*reply*/) {
  const auto findings = request.get<Findings>();
  const OpenRelation table{findings.table.resolve(ShareUpdateExclusiveLock), NoLock};
  const int64_t dead = DatumGetInt64(call([&] { return DirectFunctionCall1(pg_stat_get_dead_tuples, table->rd_id); }));
  if (!findings.only_size) run_analyze(table->rd_id, findings);
  call(CommandCounterIncrement);
  if (findings.members.front().name != findings.table) return;

  const Sample& sample = findings.members.front().sample;
  if (!findings.only_size) count_own_rows(table.get(), sample, dead);
  if (!findings.only_size && !sample.rows.empty()) correct_columns(table.get(), sample.columns);
  set_size(table.get(), sample.size.rows, sample.size.pages);
  for (const auto& [name, size] : sample.indexes) {
    const Oid id =
        call([&, &name = name] { return get_relname_relid(name.c_str(), RelationGetNamespace(table.get())); });
    if (id == InvalidOid) continue;  // A concurrent build makes it at one node after another.
    const OpenRelation index{id, AccessShareLock};
    set_size(index.get(), findings.only_size ? size.rows : index->rd_rel->reltuples, size.pages);
  }
  call(CommandCounterIncrement);
}
const Service kAdopt{"statistics.adopt", adopt_findings};

const Service kLock{"statistics.lock", [](core::Reader& request, core::Writer& reply) {
                      const auto name = request.get<RelationName>();
                      const bool may_wait = request.get<bool>();
                      const Oid relid = name.resolve(may_wait ? ShareUpdateExclusiveLock : NoLock);
                      reply.put(call([=] { return ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock); }));
                    }};

const Service kPing{"statistics.ping", [](core::Reader& /*request*/, core::Writer& /*reply*/) {}};

// The table and its descendants, as far as they store rows that all nodes share.
std::vector<Oid> scalable_members(Oid relid, bool with_descendants) {
  const List* tree = call(
      [=] { return with_descendants ? find_all_inheritors(relid, AccessShareLock, nullptr) : list_make1_oid(relid); });
  std::vector<Oid> members;
  for (int i = 0; i < list_length(tree); ++i) {
    const OpenRelation table{list_nth_oid(tree, i), NoLock};
    const bool is_heap = table->rd_rel->relam == HEAP_TABLE_AM_OID;
    if (is_heap && storage_of(table->rd_id) != Storage::kOrdinary) members.push_back(table->rd_id);
  }
  return members;
}

double rows_wanted(Oid relid) {
  const TextRow parameters{std::to_string(relid), std::to_string(default_statistics_target)};
  return kRowsPerTargetUnit * std::stod(run_sql_as_site(kLargestTarget, parameters).at(0).at(0).value_or("0"));
}

// Each descendant supplies its share of the tree's sample, and a margin in case that share has grown.
std::vector<Member> sample_tree(Oid root, const std::vector<Oid>& members, double wanted) {
  const auto known_rows = [](Oid relid) {
    return std::max<double>(
        OpenRelation { relid, NoLock } -> rd_rel->reltuples, 1);
  };
  double rows = 0;
  for (const Oid member : members) rows += known_rows(member);
  std::vector<Member> samples;
  for (const Oid member : members) {
    const double share =
        member == root ? wanted : std::max(2 * wanted * known_rows(member) / rows, kFewestRowsOfMember);
    samples.push_back(
        {RelationName::of(member), sample_whole_table(member, static_cast<size_t>(std::min(share, wanted)))});
  }
  return samples;
}

}  // namespace

bool hold_table(Oid relid, bool may_wait) {
  return call([=] {
    if (may_wait) LockRelationOid(relid, AccessShareLock);
    return ConditionalLockRelationOid(relid, AccessShareLock) && SearchSysCacheExists1(RELOID, relid);
  });
}

void analyze_whole_table(Oid relid, const Analysis& analysis) {
  const std::vector<NodeId> nodes = all_nodes();
  if (nodes.size() == 1 || !hold_table(relid, !analysis.skip_if_locked)) return;
  const std::vector<Oid> members = scalable_members(relid, !analysis.only_size);
  if (members.empty()) return;
  Findings findings{RelationName::of(relid), analysis.only_size, analysis.columns, default_statistics_target};
  // One node after another, so that two analyses cannot deadlock.
  for (const NodeId node : nodes) {
    if (!core::decode<bool>(kLock.call(node, core::encode(findings.table, !analysis.skip_if_locked)))) return;
  }
  findings.members = sample_tree(relid, members, analysis.only_size ? 0 : rows_wanted(relid));
  kAdopt.call_each(nodes, core::encode(findings));
}

void analyze_if_possible(Oid relid, bool only_size) {
  if (!poll(kPing, all_nodes()).unheard.empty()) return;
  analyze_whole_table(relid, {.only_size = only_size, .skip_if_locked = true});
}

}  // namespace spindle::pg
