// The time at which a statement, or a REPEATABLE READ transaction, sees every site. It lives at the origin.
#pragma once

#include "pg/base/error.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/txn/horizon.hpp"
#include "pg/txn/view.hpp"

namespace spindle::pg {

// Held by shared_ptr. Its destructor is safe during an abort.
class Moment : public std::enable_shared_from_this<Moment> {
 public:
  // A late moment is for a snapshot under which rows have been read. Changing that could skip or repeat some.
  explicit Moment(bool late = false);
  Moment(const Moment&) = delete;
  Moment& operator=(const Moment&) = delete;
  ~Moment();

  // Null unless the snapshot, or the one that it was copied from, is marked.
  static std::shared_ptr<Moment> of(Snapshot snapshot);
  // Whether a query has started under a snapshot that has no moment.
  static bool is_in_use(Snapshot snapshot);
  static void note_use(Snapshot snapshot);
  static std::vector<uint32_t> live_ids();
  static void end_transaction();

  // Queries under this copied snapshot and its later copies will find the moment, as a STABLE function's do.
  void mark(Snapshot snapshot);
  static void unmark(Snapshot snapshot);

  // Sets the time after all that these nodes have committed, by asking for their clocks.
  void agree_with(std::span<const NodeId> nodes);
  // The same with every node, and before whatever they commit next.
  void agree_with_all();
  // Sets the time by this site's clock, for a statement that may well read nothing elsewhere.
  void set_here();
  // Takes over the time of another backend's moment, which still lives.
  void set_to(Timestamp time);

  // Makes a copied snapshot, taken before the time was set, see these rows as they were then, unless the moment
  // is late. Marks it too.
  void impose(Snapshot snapshot, const Reads& reads);

  // The xmin that a snapshot needs for impose(). Keeps the rows from there on.
  TransactionId oldest_xid();

  // Throws, once, what asking for the node's clock did. That saves waiting for it a second time.
  // Throws too if the node was not asked or heard then, and the time may be too early for it.
  void check_reached(NodeId node);

  [[nodiscard]] uint32_t id() const { return id_; }
  [[nodiscard]] bool is_set() const { return view_.has_value(); }
  // Whether a snapshot that it was imposed on is right about every row here.
  [[nodiscard]] bool is_exact() const { return !late_ && view_.value().is_exact(); }
  [[nodiscard]] Timestamp time() const { return view_.value().time(); }

 private:
  // Returns the physical time at each that answered.
  std::vector<Timestamp> ask(std::vector<NodeId> nodes);

  uint32_t id_;
  bool late_;
  std::optional<Pin> pin_;
  std::optional<View> view_;
  std::vector<std::pair<NodeId, Error>> unreachable_;
  std::vector<NodeId> unheard_;
  bool asked_nobody_ = false;
};

}  // namespace spindle::pg
