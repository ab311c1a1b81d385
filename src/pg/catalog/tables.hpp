// This site's record of each scalable table, in sd.table_entry.
//
// The record is written in the same transaction as the rows that it describes. So under any snapshot it is exact
// about the rows stored here, while what it says of other nodes may be old. At the table's home it is exact in full.
#pragma once

#include "pg/catalog/layout.hpp"

namespace spindle::pg {

enum class Storage : uint8_t {
  kOrdinary,  // Not scalable: a catalog, a view, a temporary table.
  kPlain,     // Every row is here, under every snapshot, so PostgreSQL runs it unaided.
  kSpread,    // Rows are, or may soon be, at other nodes.
};

Storage storage_of(Oid relid);

// The record under a snapshot, or the latest one. Throws if the table is not scalable.
LayoutPtr recorded_layout(Oid relid, Snapshot snapshot = nullptr);

// Adds or replaces the record. A new table is plain if it is wholly here, and a plain one stops being so when the
// placement names another node. That is safe only under AccessExclusiveLock, or after set_plain(false).
void record_placement(Oid relid, const core::Placement& placement);
void forget_table(Oid relid);

// Plans made for a plain table check nothing. Before any of its rows leaves: commit set_plain(false), then wait
// for the transactions that hold a lock on it. Set it again only once every snapshot sees all its rows here.
void set_plain(Oid relid, bool plain);

// Whether this site's clients may use the table, as sd_create_image and sd_drop_image have left it.
bool has_image(Oid relid);
void set_has_image(Oid relid, bool usable);

// Throws if this site does not take queries on the table: it is a server, or has no image of it.
void check_usable(Oid relid);
// Every node takes schema changes, and so the queries that validate them.
inline bool reads_to_validate = false;

std::vector<Oid> scalable_tables();
// Every table's latest record, read without locking or caching anything.
std::vector<std::pair<Oid, core::Placement>> recorded_placements();

// The placement lock keeps this site's rows of a table from leaving, and lasts the transaction. Whoever writes or
// locks rows of a spread table here takes it in ShareLock mode first; whoever moves them, in ExclusiveLock mode.
void lock_placement(Oid relid, LOCKMODE mode);
// Undoes one such call, for one who has written nothing under it.
void unlock_placement(Oid relid, LOCKMODE mode);
// Whether a move of rows away from this site holds the lock, or waits for it.
bool is_placement_changing(Oid relid);

void install_table_cache();

}  // namespace spindle::pg
