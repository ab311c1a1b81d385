#include "pg/exec/streams.hpp"

#include "pg/exec/step_reads.hpp"
#include "pg/remote/unreachable.hpp"

namespace spindle::pg {
namespace {

class LocalStream final : public Stream {
 public:
  LocalStream(NodeId node, const StepCall& call, AdmissionRequest request) : Stream(node, call, std::move(request)) {}

  // Works until the first row, which for an aggregate is all the work, while the other nodes do theirs.
  void start() override {
    if (std::exchange(started_, true)) return;
    const Reads reads = reads_of_step(call_.step.statement, call_.values.values, call_.values.nulls);
    Admission admission = admit(request_, reads, call_.snapshot.own());
    correction_ = std::move(admission.correction);
    if (correction_) return;
    run_.emplace(PreparedStep::find(call_.step.statement), call_.values.values, call_.values.nulls, admission);
    admission.release();
    first_row_ = run_->next();
  }

  std::optional<Correction> await_admission() override { return std::move(correction_); }

  [[nodiscard]] bool has_found_rows() const override {
    return run_ && (first_row_ != nullptr || run_->rows_written() > 0);
  }

  bool next() override {
    start();
    TupleTableSlot* row = first_row_ ? *std::exchange(first_row_, std::nullopt) : run_->next();
    rows_written_ = run_->rows_written();
    if (row == nullptr) {
      strays_ = run_->take_strays();
      return false;
    }
    values_ = row->tts_values;
    nulls_ = row->tts_isnull;
    return true;
  }

  void end() override {
    if (run_) run_->end();
    run_.reset();
  }

 private:
  bool started_ = false;
  std::optional<Correction> correction_;
  std::optional<StepRun> run_;
  std::optional<TupleTableSlot*> first_row_;
};

class RemoteStream final : public Stream {
 public:
  RemoteStream(NodeId node, const StepCall& call, AdmissionRequest request) : Stream(node, call, std::move(request)) {}
  RemoteStream(const RemoteStream&) = delete;
  RemoteStream& operator=(const RemoteStream&) = delete;
  ~RemoteStream() override {
    if (cursor_ != 0 && !last_block_) kCloseStep.post(node_, core::encode(cursor_));
  }

  void start() override {
    static uint64_t last_cursor = 0;
    if (cursor_ != 0) return;
    cursor_ = ++last_cursor;
    const Step& step = call_.step;
    core::Writer request;
    request.reserve(step.statement.size() + 256);
    request.put(request_, BlockRequest{cursor_, step.wants_few_rows ? kFewRows : UINT32_MAX, kFirstBlockBytes},
                step.statement);
    RowCodec{step.parameter_types}.write(call_.values.values, call_.values.nulls, request);
    const Stay stay = step.access == Access::kRead ? Stay::kNo : Stay::kYes;
    reaching([&] { awaited_ = kOpenStep.send(node_, request.bytes(), stay); });
  }

  std::optional<Correction> await_admission() override {
    core::Reader answer = take_awaited();
    auto correction = answer.get<std::optional<Correction>>();
    if (correction) {
      last_block_ = true;
    } else {
      begin_block(answer.get<Block>(), !call_.step.wants_few_rows);
    }
    return correction;
  }

  [[nodiscard]] bool has_found_rows() const override { return !rows_.done() || rows_written_ > 0; }

  bool next() override {
    if (!current_) {
      start();
      await_admission();
    }
    while (rows_.done()) {
      if (last_block_) return false;
      if (!awaited_) ask_for_more();
      begin_block(take_awaited().get<Block>(), true);
    }
    if (!codec_) prepare_to_read();
    MemoryContextReset(row_memory_);
    const Scoped in{CurrentMemoryContext, row_memory_};
    codec_->read(rows_, values_, nulls_);
    return true;
  }

 private:
  static constexpr uint32_t kFewRows = 100;
  static constexpr uint32_t kFirstBlockBytes = kBlockBytes / 4;

  template <class F>
  void reaching(F work) {
    reach(node_, call_.step.tables.front().relid, work);
  }

  core::Reader take_awaited() {
    current_ = std::exchange(awaited_, std::nullopt);
    std::string_view bytes;
    reaching([&] { bytes = current_->get(); });
    return core::Reader{bytes};
  }

  void ask_for_more() {
    reaching([this] {
      awaited_ = kContinueStep.send(node_, core::encode(BlockRequest{cursor_, UINT32_MAX, kBlockBytes}));
    });
  }

  // Reading ahead lets the node fill the next block while we use this one.
  void begin_block(const Block& block, bool read_ahead) {
    rows_ = core::Reader{block.rows};
    last_block_ = block.last;
    rows_written_ = block.rows_written;
    strays_ = block.strays;
    if (read_ahead && !last_block_) ask_for_more();
  }

  void prepare_to_read() {
    std::vector<Oid> types;
    for (const StepColumn& column : call_.step.columns) types.push_back(column.type);
    codec_.emplace(types);
    call([&] {
      values_ = static_cast<Datum*>(MemoryContextAlloc(memory_, types.size() * (sizeof(Datum) + sizeof(bool))));
      row_memory_ = AllocSetContextCreateInternal(memory_, "spindle row", ALLOCSET_DEFAULT_SIZES);
    });
    nulls_ = reinterpret_cast<bool*>(values_ + types.size());
  }

  MemoryContext memory_ = CurrentMemoryContext;
  MemoryContext row_memory_ = nullptr;
  uint64_t cursor_ = 0;
  std::optional<Reply> awaited_;
  std::optional<Reply> current_;
  core::Reader rows_;
  bool last_block_ = false;
  std::optional<RowCodec> codec_;
};

}  // namespace

std::unique_ptr<Stream> Stream::make(NodeId node, const StepCall& call, AdmissionRequest request) {
  if (node == this_node()) return std::make_unique<LocalStream>(node, call, std::move(request));
  return std::make_unique<RemoteStream>(node, call, std::move(request));
}

}  // namespace spindle::pg
