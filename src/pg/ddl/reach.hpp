// Which statements, and which of the objects that they name, concern the other sites.
//
// Every site has the whole schema, except for its own objects: temporary ones, tables created under sd.local_only,
// and what belongs to the server rather than the database (tablespaces, other databases, logical replication).
#pragma once

#include "pg/base/handles.hpp"

extern "C" {
#include "catalog/objectaddress.h"
}

namespace spindle::pg {

struct Reach {
  enum Kind : uint8_t {
    kHere,
    kEverywhere,
    kLikeItsObject,  // Known only once it has run: a view, say, is temporary if it reads a temporary table.
  };
  Kind kind = kHere;
  // Positions in object_list() that the other sites leave out.
  std::vector<int> own_objects;
};

// Whether a statement of this kind can concern other sites. Reads no catalog, so it is safe in a failed transaction.
bool may_reach_other_sites(Node* tree);
Reach reach_of(Node* tree);

// The list of a statement that takes several objects, or null.
List** object_list(Node* tree);

bool is_own_relation(Oid relid);
bool is_temporary(const ObjectAddress& object);

// InvalidOid if there is none. Takes no lock.
Oid find_relation(const RangeVar* name);

}  // namespace spindle::pg
