-- Where an update took a row that left this site. Each entry is deleted as it is made, so vacuum removes it when it
-- does the row's old version.
CREATE UNLOGGED TABLE sd.forward_entry (
  relid oid NOT NULL,
  place tid NOT NULL,
  updater xid NOT NULL,
  forward bytea NOT NULL
) USING heap;
CREATE INDEX forward_entry_place ON sd.forward_entry (relid, place);
