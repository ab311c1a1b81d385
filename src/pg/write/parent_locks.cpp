#include "pg/write/parent_locks.hpp"

#include <array>
#include <map>

#include "pg/base/settings.hpp"
#include "pg/catalog/images.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/compat.hpp"
#include "pg/exec/pruning.hpp"
#include "pg/remote/service.hpp"
#include "pg/remote/unreachable.hpp"
#include "pg/rows/stored_table.hpp"
#include "pg/txn/snapshots.hpp"

extern "C" {
#include "access/nbtree.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
}

namespace spindle::pg {
namespace {

struct Key {
  std::array<Datum, INDEX_MAX_KEYS> values;
  std::array<bool, INDEX_MAX_KEYS> nulls;
};

// The referencing columns, in the order of the parent's index.
struct KeyShape {
  RelationName child;
  std::vector<std::string> columns;

  [[nodiscard]] std::vector<Oid> types() const {
    const Oid relid = child.resolve(AccessShareLock);
    std::vector<Oid> found(columns.size());
    std::ranges::transform(columns, found.begin(), [=](const std::string& name) {
      return call([&] { return get_atttype(relid, get_attnum(relid, name.c_str())); });
    });
    return found;
  }
  static auto fields(auto& self) { return std::tie(self.child, self.columns); }
};

// The type as which a family compares values with its own type, or none if that takes a cast.
Oid operand_type(Oid family, Oid own_type, Oid value_type) {
  return call([=] {
    const Oid base = getBaseType(value_type);
    if (get_opfamily_member(family, own_type, base, BTEqualStrategyNumber) != InvalidOid) return base;
    return IsBinaryCoercible(base, own_type) ? own_type : InvalidOid;
  });
}

// Empty unless the index compares these types as the constraint does.
std::vector<ScanKeyData> scan_keys_for(Relation table, Relation index, std::span<const Oid> types) {
  std::vector<ScanKeyData> keys(types.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    const Oid operand = operand_type(index->rd_opfamily[i], index->rd_opcintype[i], types[i]);
    const Oid collation = TupleDescAttr(table->rd_att, index->rd_index->indkey.values[i] - 1)->attcollation;
    if (operand == InvalidOid || collation != index->rd_indcollation[i]) return {};
    call([&] {
      const Oid equals =
          get_opfamily_member(index->rd_opfamily[i], index->rd_opcintype[i], operand, BTEqualStrategyNumber);
      ScanKeyEntryInitialize(&keys[i], 0, static_cast<AttrNumber>(i + 1), BTEqualStrategyNumber, operand, collation,
                             get_opcode(equals), 0);
    });
  }
  return keys;
}

bool lock_match(IndexScanDesc scan, std::span<ScanKeyData> keys, TupleTableSlot* row) {
  index_rescan(scan, keys.data(), static_cast<int>(keys.size()), nullptr, 0);
  if (!index_getnext_slot(scan, ForwardScanDirection, row)) return false;
  ItemPointerData tid = row->tts_tid;
  TM_FailureData failure{};
  return GetHeapamTableAmRoutine()->tuple_lock(scan->heapRelation, &tid, scan->xs_snapshot, row,
                                               scan->xs_snapshot->curcid, LockTupleKeyShare, LockWaitSkip,
                                               TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS, &failure) == TM_Ok;
}

// The names of a table and its index, KeyShape, SnapshotRef, keys -> a bool for each. It needs no stamp: a row that
// can be locked here is here.
void lock_keys(core::Reader& request, core::Writer& reply) {
  const Oid relid = request.get<RelationName>().resolve(RowShareLock);
  lock_placement(relid, ShareLock);
  StoredTable table{relid};
  Relation index = call([id = request.get<RelationName>().resolve(AccessShareLock)] { return index_open(id, NoLock); });
  const OnSuccess close{[=] { index_close(index, NoLock); }};
  const std::vector<Oid> types = request.get<KeyShape>().types();
  std::vector<ScanKeyData> keys = scan_keys_for(table.relation(), index, types);
  if (keys.empty()) return;
  GetCurrentCommandId(true);
  Snapshot snapshot = register_snapshot(request.get<SnapshotRef>(), {});
  TupleTableSlot* row = table.make_slot();
  IndexScanDesc scan = call([&] { return compat::begin_index_scan(table.relation(), index, snapshot, keys); });
  const RowCodec codec{types};
  for (Key key{}; !request.done();) {
    codec.read(request, key.values.data(), key.nulls.data());
    for (size_t i = 0; i < keys.size(); ++i) keys[i].sk_argument = key.values[i];
    reply.put(call([&] { return lock_match(scan, keys, row); }));
  }
  call([=] { index_endscan(scan); });
  UnregisterSnapshot(snapshot);
}

const Service kLockKeys{"row.lock_keys", lock_keys};

AttrNumber indexed_column(Oid index, int position) {
  return call([=] {
    HeapTuple entry = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index));
    return reinterpret_cast<Form_pg_index>(GETSTRUCT(entry))->indkey.values[position];
  });
}

// One foreign key's part of the work.
class Reference {
 public:
  // Locks the parent and its partitions.
  Reference(Relation child, const Trigger& check);

  [[nodiscard]] bool is_worth_a_batch(size_t rows) const { return !parents_.empty() && rows > parents_.size(); }
  void add(TupleTableSlot* row);
  void send(const SnapshotRef& snapshot);
  // Clears the flags of the rows whose parents it has not locked.
  void receive(std::vector<bool>& held);

 private:
  struct Request {
    core::Writer keys;
    std::vector<size_t> rows;
    std::optional<Reply> reply;
  };
  struct Parent {
    Oid relid;
    Oid index;
    LayoutPtr image = {};  // Null if it is wholly here.
    TableUse use = {};
    std::map<NodeId, Request> requests = {};
  };

  [[nodiscard]] Parent parent_with(Oid index) const;

  KeyShape shape_;
  std::vector<AttrNumber> columns_;
  std::vector<Oid> types_;
  std::optional<RowCodec> codec_;
  bool any_null_passes_ = false;
  std::vector<Parent> parents_;
  std::vector<bool> satisfied_;
};

Reference::Reference(Relation child, const Trigger& check) : shape_{RelationName::of(RelationGetRelid(child)), {}} {
  HeapTuple entry = call([&] { return SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(check.tgconstraint)); });
  const auto& constraint = *reinterpret_cast<Form_pg_constraint>(GETSTRUCT(entry));
  const OpenRelation parent{constraint.confrelid, RowShareLock};
  const auto owner_may = [&](AclMode action) {
    return call([&] { return pg_class_aclcheck(parent->rd_id, parent->rd_rel->relowner, action); }) == ACLCHECK_OK;
  };
  if (compat::has_period(constraint) || !owner_may(ACL_SELECT) || !owner_may(ACL_UPDATE)) return;
  any_null_passes_ = constraint.confmatchtype == FKCONSTR_MATCH_SIMPLE;

  int count = 0;
  std::array<AttrNumber, INDEX_MAX_KEYS> referencing{};
  std::array<AttrNumber, INDEX_MAX_KEYS> referenced{};
  call([&] {
    DeconstructFkConstraintRow(entry, &count, referencing.data(), referenced.data(), nullptr, nullptr, nullptr, nullptr,
                               nullptr);
  });
  for (int i = 0; i < count; ++i) {
    const AttrNumber indexed = indexed_column(constraint.conindid, i);
    columns_.push_back(referencing.at(std::ranges::find(referenced, indexed) - referenced.begin()));
    shape_.columns.emplace_back(NameStr(TupleDescAttr(child->rd_att, columns_.back() - 1)->attname));
  }
  types_ = shape_.types();
  codec_.emplace(types_);
  if (parent->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) {
    call([&] { find_all_inheritors(parent->rd_id, RowShareLock, nullptr); });
  }
  const List* indexes = call([&] { return find_all_inheritors(constraint.conindid, NoLock, nullptr); });
  for (int i = 0; i < list_length(indexes); ++i) {
    const Oid index = list_nth_oid(indexes, i);
    if (call([=] { return get_rel_relkind(index); }) == RELKIND_INDEX) parents_.push_back(parent_with(index));
  }
}

Reference::Parent Reference::parent_with(Oid index) const {
  Parent parent{call([=] { return IndexGetRelation(index, false); }), index};
  if (storage_of(parent.relid) != Storage::kSpread) return parent;
  check_usable(parent.relid);
  parent.image = image_of(parent.relid);
  auto& conditions = parent.use.alternatives.emplace_back();
  const std::vector<KeyColumn>& key = parent.image->key();
  for (uint32_t i = 0; i < types_.size(); ++i) {
    const auto column = std::ranges::find(key, indexed_column(index, static_cast<int>(i)), &KeyColumn::attribute);
    if (column == key.end()) continue;
    const Oid operand = operand_type(column->operator_family, column->operator_type, types_[i]);
    const Oid compare =
        call([&] { return get_opfamily_proc(column->operator_family, column->operator_type, operand, BTORDER_PROC); });
    if (compare == InvalidOid) continue;
    conditions.push_back({static_cast<uint16_t>(column - key.begin()), BTEqualStrategyNumber, false, compare, i});
  }
  return parent;
}

void Reference::add(TupleTableSlot* row) {
  Key key;
  size_t nulls = 0;
  for (size_t i = 0; i < columns_.size(); ++i) {
    key.values[i] = row->tts_values[columns_[i] - 1];
    key.nulls[i] = row->tts_isnull[columns_[i] - 1];
    if (key.nulls[i]) ++nulls;
  }
  satisfied_.push_back(nulls == columns_.size() || (nulls > 0 && any_null_passes_));
  if (nulls > 0) return;
  const StepValues values{key.values.data(), key.nulls.data()};
  for (Parent& parent : parents_) {
    for (const NodeId node : parent.image ? nodes_for(parent.use, *parent.image, values) : std::vector{this_node()}) {
      Request& request = parent.requests[node];
      codec_->write(values.values, values.nulls, request.keys);
      request.rows.push_back(satisfied_.size() - 1);
    }
  }
}

void Reference::send(const SnapshotRef& snapshot) {
  for (Parent& parent : parents_) {
    const std::string head =
        core::encode(RelationName::of(parent.relid), RelationName::of(parent.index), shape_, snapshot);
    for (auto& each : parent.requests) {
      const std::string request = head + std::string{each.second.keys.bytes()};
      each.second.reply = reach(each.first, parent.relid, [&] { return kLockKeys.send(each.first, request); });
    }
  }
}

void Reference::receive(std::vector<bool>& held) {
  for (const Parent& parent : parents_) {
    for (const auto& each : parent.requests) {
      core::Reader answers{reach(each.first, parent.relid, [&] { return each.second.reply->get(); })};
      for (size_t i = 0; !answers.done(); ++i) {
        if (answers.get<bool>()) satisfied_[each.second.rows.at(i)] = true;
      }
    }
  }
  for (size_t row = 0; row < held.size(); ++row) held[row] = held[row] && satisfied_[row];
}

// What PostgreSQL's own check would see. Empty while a REPEATABLE READ transaction has no time for all nodes.
std::optional<SnapshotRef> snapshot_for_checks() {
  call(CommandCounterIncrement);
  SnapshotRef snapshot = SnapshotRef::of(call(GetTransactionSnapshot));
  if (snapshot.repeatable && snapshot.reading != Reading::kOfTransaction) return std::nullopt;
  return snapshot;
}

}  // namespace

std::vector<bool> lock_parents(Relation child, std::span<const std::string_view> rows) {
  std::vector<bool> held(rows.size(), false);
  if (rows.size() == 1 || settings.local_only || child->trigdesc == nullptr) return held;
  const OwnedContext scratch;
  const Scoped in{CurrentMemoryContext, scratch.get()};
  // Copied, since taking a lock may rebuild the table's list.
  const TriggerDesc* triggers = call([=] { return CopyTriggerDesc(child->trigdesc); });
  std::vector<Reference> references;
  for (const Trigger& trigger : std::span{triggers->triggers, static_cast<size_t>(triggers->numtriggers)}) {
    if (trigger.tgfoid != F_RI_FKEY_CHECK_INS) continue;
    if (!references.emplace_back(child, trigger).is_worth_a_batch(rows.size())) return held;
  }
  const auto snapshot = snapshot_for_checks();
  if (!snapshot || references.empty()) return held;

  const RowCodec codec{RelationGetDescr(child)};
  TupleTableSlot* row = call([=] { return MakeSingleTupleTableSlot(RelationGetDescr(child), &TTSOpsVirtual); });
  for (const std::string_view bytes : rows) {
    core::Reader values{bytes};
    codec.read(values, row);
    for (Reference& reference : references) reference.add(row);
  }
  ExecDropSingleTupleTableSlot(row);
  held.flip();
  for (Reference& reference : references) reference.send(*snapshot);
  for (Reference& reference : references) reference.receive(held);
  return held;
}

bool references_spread_table(Oid relid) {
  const OpenRelation table{relid, NoLock};
  if (table->trigdesc == nullptr || table->rd_rel->relam != HEAP_TABLE_AM_OID) return false;
  const List* keys = copy_node(call([&] { return RelationGetFKeyList(table.get()); }));
  for (const ForeignKeyCacheInfo* key : each<ForeignKeyCacheInfo>(keys)) {
    if (storage_of(key->confrelid) == Storage::kSpread) return true;
  }
  return false;
}

}  // namespace spindle::pg
