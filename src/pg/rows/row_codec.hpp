// The one format in which values cross between sites. A block is rows, one after another.
//
// Sites run the same major version on the same architecture, so most values travel as they are stored. Those that
// hold OIDs travel part by part (composites, arrays of user types) or as text (enums, regclass).
#pragma once

#include "core/base/wire.hpp"
#include "pg/base/handles.hpp"

namespace spindle::pg {

// A sender stops adding rows to a block at this size.
inline constexpr size_t kBlockBytes = size_t{256} * 1024;

class RowCodec {
 public:
  // Dropped columns are left out, so sites need agree only on the order of the others.
  explicit RowCodec(TupleDesc row);
  explicit RowCodec(std::span<const Oid> types);

  // Whether values of a type can cross at all: anonymous records cannot.
  static bool can_carry(Oid type);
  // Whether a value crosses as an object's name, as a regclass does, and has another number and order there.
  static bool renumbers(Oid type);

  // Both allocate in the current memory context.
  void write(const Datum* values, const bool* nulls, core::Writer& out) const;
  void read(core::Reader& in, Datum* values, bool* nulls) const;

  void write(TupleTableSlot* row, core::Writer& out) const;
  void read(core::Reader& in, TupleTableSlot* row) const;

 private:
  // An enum's label is text that no setting affects.
  enum class Form : uint8_t { kDropped, kByValue, kFixed, kVarlena, kArray, kComposite, kLabel, kText };
  struct Column {
    Form form;
    int16 length;
    Oid type;
  };

  static constexpr uint8_t kRowMark = 0xA5;  // Starts each row, so that one without columns still counts.

  static Column describe(Oid type);
  void add(Oid type);
  static void write_text(const Column& column, Datum value, core::Writer& out);
  static Datum read_value(const Column& column, core::Reader& in);

  std::vector<Column> columns_;
  bool has_text_ = false;
};

}  // namespace spindle::pg
