#include "pg/statistics/sample.hpp"

#include <numeric>
#include <random>

#include "core/statistics/samples.hpp"
#include "pg/base/names.hpp"
#include "pg/remote/service.hpp"
#include "pg/rows/row_codec.hpp"

extern "C" {
#include "access/detoast.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/sampling.h"
#include "utils/sortsupport.h"
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

constexpr size_t kFewestPagesRead = 3000;
constexpr size_t kBytesPerRow = 2048;
constexpr size_t kFewestBytes = size_t{1} << 20;
constexpr size_t kMostBytes = size_t{64} << 20;
// ANALYZE does not sort wider values either.
constexpr size_t kWidestSortedValue = 1024;

size_t bytes_for(size_t rows) { return std::clamp(rows * kBytesPerRow, kFewestBytes, kMostBytes); }

// Some of the rows stored here, which live in the current memory context.
class Draw {
 public:
  Draw(Relation table, size_t wanted);

  [[nodiscard]] Size size() const { return size_; }
  [[nodiscard]] std::vector<StoredColumn> stored_columns() const;
  std::vector<std::string> encode();

 private:
  void consider(TupleTableSlot* row);
  [[nodiscard]] StoredColumn measure(const FormData_pg_attribute& column) const;
  [[nodiscard]] double correlation_of(const FormData_pg_attribute& column) const;

  TupleDesc columns_;
  size_t wanted_;
  std::mt19937_64 random_{std::random_device{}()};
  size_t seen_ = 0;
  std::vector<HeapTuple> rows_;
  Size size_;
};

Draw::Draw(Relation table, size_t wanted) : columns_(RelationGetDescr(table)), wanted_(wanted) {
  rows_.reserve(wanted);  // So that nothing throws inside call().
  call([&] {
    const BlockNumber pages = RelationGetNumberOfBlocks(table);
    BlockSamplerData sampler;
    const BlockNumber read = BlockSampler_Init(&sampler, pages, static_cast<int>(std::max(wanted, kFewestPagesRead)),
                                               static_cast<uint32>(random_()));
    TupleTableSlot* row = table_slot_create(table, nullptr);
    while (BlockSampler_HasMore(&sampler)) {
      CHECK_FOR_INTERRUPTS();
      const BlockNumber page = BlockSampler_Next(&sampler);
      ItemPointerData first;
      ItemPointerData last;
      ItemPointerSet(&first, page, FirstOffsetNumber);
      ItemPointerSet(&last, page, MaxOffsetNumber);
      TableScanDesc scan = table_beginscan_tidrange(table, GetActiveSnapshot(), &first, &last);
      while (table_scan_getnextslot_tidrange(scan, ForwardScanDirection, row)) consider(row);
      table_endscan(scan);
    }
    ExecDropSingleTupleTableSlot(row);
    if (read > 0) size_ = {std::round(static_cast<double>(seen_) * pages / read), static_cast<double>(pages)};
  });
  std::ranges::sort(rows_, [](HeapTuple a, HeapTuple b) { return ItemPointerCompare(&a->t_self, &b->t_self) < 0; });
}

// Reservoir sampling.
void Draw::consider(TupleTableSlot* row) {
  const size_t place = ++seen_ <= wanted_ ? rows_.size() : random_() % seen_;
  if (place >= wanted_) return;
  if (place == rows_.size()) {
    rows_.push_back(nullptr);
  } else {
    heap_freetuple(rows_[place]);
  }
  rows_[place] = ExecCopySlotHeapTuple(row);
}

double Draw::correlation_of(const FormData_pg_attribute& column) const {
  const Oid less = call([&] { return lookup_type_cache(column.atttypid, TYPECACHE_LT_OPR)->lt_opr; });
  if (less == InvalidOid) return 0;
  struct Sorting {
    std::vector<Datum> values;
    SortSupportData order{};
  } sorting;
  for (HeapTuple row : rows_) {
    bool is_null = false;
    const Datum value = heap_getattr(row, column.attnum, columns_, &is_null);
    if (!is_null && (column.attlen != -1 || toast_raw_datum_size(value) <= kWidestSortedValue)) {
      sorting.values.push_back(value);
    }
  }
  std::vector<uint32_t> places(sorting.values.size());
  std::iota(places.begin(), places.end(), 0);
  const auto compare = [](const void* left, const void* right, void* argument) {
    auto& [values, order] = *static_cast<Sorting*>(argument);
    const uint32_t a = *static_cast<const uint32_t*>(left);
    const uint32_t b = *static_cast<const uint32_t*>(right);
    const int sign = ApplySortComparator(values[a], false, values[b], false, &order);
    return sign != 0 ? sign : static_cast<int>(a) - static_cast<int>(b);
  };
  const OwnedContext scratch;
  const Scoped in{CurrentMemoryContext, scratch.get()};
  sorting.order.ssup_cxt = scratch.get();
  sorting.order.ssup_collation = column.attcollation;
  call([&] {
    PrepareSortSupportFromOrderingOp(less, &sorting.order);
    qsort_interruptible(places.data(), places.size(), sizeof(uint32_t), compare, &sorting);
  });
  return core::correlation(places);
}

StoredColumn Draw::measure(const FormData_pg_attribute& column) const {
  StoredColumn stored{.correlation = correlation_of(column)};
  const double share = size_.rows / static_cast<double>(std::max<size_t>(rows_.size(), 1));
  for (HeapTuple row : rows_) {
    bool is_null = false;
    const Datum value = heap_getattr(row, column.attnum, columns_, &is_null);
    if (is_null) continue;
    stored.values += share;
    stored.bytes += share * static_cast<double>(datumGetSize(value, column.attbyval, column.attlen));
  }
  return stored;
}

std::vector<StoredColumn> Draw::stored_columns() const {
  std::vector<StoredColumn> found;
  for (int i = 0; i < columns_->natts; ++i) {
    if (const auto* column = TupleDescAttr(columns_, i); !column->attisdropped) found.push_back(measure(*column));
  }
  return found;
}

// In random order, so that any first part of them is a sample too.
std::vector<std::string> Draw::encode() {
  std::ranges::shuffle(rows_, random_);
  const RowCodec codec{columns_};
  TupleTableSlot* slot = call([&] { return MakeSingleTupleTableSlot(columns_, &TTSOpsHeapTuple); });
  const OnSuccess drop{[=] { ExecDropSingleTupleTableSlot(slot); }};
  const OwnedContext scratch;
  const Scoped in{CurrentMemoryContext, scratch.get()};
  const size_t most_bytes = bytes_for(wanted_);
  std::vector<std::string> encoded;
  for (size_t bytes = 0; HeapTuple row : rows_) {
    core::Writer out;
    codec.write(ExecStoreHeapTuple(row, slot, false), out);
    MemoryContextReset(scratch.get());
    if (out.size() > most_bytes) continue;
    bytes += out.size();
    if (bytes > most_bytes) break;
    encoded.push_back(out.take());
  }
  return encoded;
}

// A partial index is taken to have the share of the rows that it last had.
std::vector<IndexSize> index_sizes(Relation table, double rows) {
  std::vector<IndexSize> sizes;
  const List* indexes = call([=] { return RelationGetIndexList(table); });
  for (int i = 0; i < list_length(indexes); ++i) {
    const OpenRelation index{list_nth_oid(indexes, i), AccessShareLock};
    const bool is_partial = call([&] { return RelationGetIndexPredicate(index.get()); }) != NIL;
    const double known_rows = table->rd_rel->reltuples;
    const double share = is_partial && known_rows > 0 ? std::clamp(index->rd_rel->reltuples / known_rows, 0., 1.) : 1;
    const BlockNumber pages = call([&] { return RelationGetNumberOfBlocks(index.get()); });
    sizes.push_back({RelationGetRelationName(index.get()), {std::round(rows * share), static_cast<double>(pages)}});
  }
  return sizes;
}

void draw_sample(core::Reader& request, core::Writer& reply) {
  const OpenRelation table{request.get<RelationName>().resolve(AccessShareLock), NoLock};
  const OwnedContext memory;
  const Scoped in{CurrentMemoryContext, memory.get()};
  Draw draw{table.get(), request.get<size_t>()};
  Sample sample{.size = draw.size(),
                .rows_by_node = {{this_node(), draw.size().rows}},
                .indexes = index_sizes(table.get(), draw.size().rows)};
  sample.columns = draw.stored_columns();
  sample.rows = draw.encode();
  reply.put(sample);
}
const Service kDraw{"statistics.draw", draw_sample};

void add_sizes(const Sample& part, Sample& whole) {
  whole.size += part.size;
  whole.rows_by_node.push_back(part.rows_by_node.front());
  for (const IndexSize& index : part.indexes) {
    const auto same = std::ranges::find(whole.indexes, index.name, &IndexSize::name);
    if (same == whole.indexes.end()) {
      whole.indexes.push_back(index);
    } else {
      same->size += index.size;
    }
  }
}

size_t rows_that_fit(const std::vector<Sample>& parts, size_t wanted) {
  size_t rows = 0;
  size_t bytes = 1;
  for (const Sample& part : parts) {
    rows += part.rows.size();
    for (const std::string& row : part.rows) bytes += row.size();
  }
  return rows * bytes_for(wanted) / bytes;
}

}  // namespace

Sample sample_whole_table(Oid relid, size_t wanted) {
  std::vector<Sample> parts;
  std::vector<core::Drawn> drawn;
  Sample whole;
  for (std::string& reply : kDraw.call_each(storing_nodes(), core::encode(RelationName::of(relid), wanted))) {
    const Sample& part = parts.emplace_back(core::decode<Sample>(std::exchange(reply, {})));
    drawn.push_back({part.size.rows, part.rows.size()});
    add_sizes(part, whole);
  }
  const std::vector<size_t> kept = core::rows_to_keep(drawn, std::min(wanted, rows_that_fit(parts, wanted)));
  for (size_t node = 0; node < parts.size(); ++node) {
    Sample& part = parts[node];
    const double weight = part.size.rows / std::max(whole.size.rows, 1.0);
    whole.columns.resize(part.columns.size());
    for (size_t i = 0; i < part.columns.size(); ++i) {
      whole.columns[i].correlation += weight * part.columns[i].correlation;
      whole.columns[i].values += part.columns[i].values;
      whole.columns[i].bytes += part.columns[i].bytes;
    }
    for (std::string& row : std::span{part.rows}.first(kept[node])) whole.rows.push_back(std::move(row));
  }
  return whole;
}

}  // namespace spindle::pg
