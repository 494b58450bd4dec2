#include <format>

#include "node/instances.h"

namespace kaiso::storage {

Instances::Draft::~Draft() {
  if (folder != nullptr) folder->Destroy().PermitUncheckedError();  // Or start-up will.
  std::scoped_lock lock(owner.mutex_);
  owner.drafts_.erase(label);
}

Status Instances::NewDraft(const std::string& label, const std::string& source_label, EngineKind kind,
                           std::unique_ptr<Draft>* draft) {
  KAISO_RETURN_IF_ERROR(CheckName("the instance label", label));
  KeyspaceId keyspace = 0;
  {
    std::scoped_lock lock(mutex_);
    if (const auto told = foretold_.extract(label)) keyspace = told.mapped();
    if (entries_.contains(label)) return Status::InvalidArgument(std::format("instance \"{}\" already exists", label));
    if (!drafts_.try_emplace(label).second) return Status::Busy(std::format("instance \"{}\" is being made", label));
  }
  auto made = std::make_unique<Draft>(*this, label);
  {
    std::scoped_lock lock(catalogue_mutex_);
    Listing& listing = made->listing;
    listing = source_label.empty() ? Listing{.devices = ChooseDevices(kind), .vlog = kind == EngineKind::kVlog}
                                   : catalogue_.instances().at(source_label);
    KAISO_RETURN_IF_ERROR(catalogue_.IssueSerial(&listing.serial));
    if (listing.family == 0) listing.family = listing.serial;
    std::scoped_lock drafts_lock(mutex_);
    drafts_[label] = listing;
  }
  KAISO_RETURN_IF_ERROR(NewFolder(label, made->listing, &made->folder));
  made->folder->SetKeyspace(keyspace);
  KAISO_RETURN_IF_ERROR(made->folder->MakeDirectories());
  *draft = std::move(made);
  return Status::OK();
}

Status Instances::List(Draft& draft, const std::shared_ptr<void>& claim) {
  {
    std::scoped_lock lock(catalogue_mutex_);
    if (Status listed = catalogue_.List({{draft.label, draft.listing}}); !listed.ok()) {
      // It may be listed all the same. If that cannot be undone, its files stay for start-up to judge.
      if (!catalogue_.Unlist(draft.label).ok()) draft.folder = nullptr;
      return listed;
    }
  }
  std::scoped_lock lock(mutex_);
  entries_[draft.label] = {
      .folder = std::move(draft.folder), .listing = draft.listing, .in_use = claim, .was_opened = true};
  return Status::OK();
}

Status Instances::Prove(const Draft& draft, const std::function<Status(Engine&)>& verify) {
  std::unique_ptr<Engine> trial;
  KAISO_RETURN_IF_ERROR(OpenEngine(draft.folder, Opening::kTrial, nullptr, &trial));
  return verify(*trial);
}

Status Instances::Create(const std::string& label, EngineKind kind, std::unique_ptr<Engine>* engine) {
  std::unique_ptr<Draft> draft;
  KAISO_RETURN_IF_ERROR(NewDraft(label, "", kind, &draft));
  const auto claim = std::make_shared<bool>();
  std::unique_ptr<Engine> created;
  KAISO_RETURN_IF_ERROR(OpenEngine(draft->folder, Opening::kNew, claim, &created));
  KAISO_RETURN_IF_ERROR(List(*draft, claim));
  *engine = std::move(created);
  return Status::OK();
}

Status Instances::Checkpoint(const std::string& source_label, Engine& source, const std::string& label) {
  const Entry parent = EntryOf(source_label);
  std::unique_ptr<Draft> draft;
  KAISO_RETURN_IF_ERROR(NewDraft(label, source_label, parent.folder->engine(), &draft));
  draft->folder->SetKeyspace(parent.folder->keyspace().id);
  const auto files = [&](const FileVisitor& visit) { return source.VisitCheckpoint(*parent.folder, visit); };
  KAISO_RETURN_IF_ERROR(WriteCheckpoint(files, *draft->folder));
  KAISO_RETURN_IF_ERROR(Prove(*draft, [](Engine&) { return Status::OK(); }));
  return List(*draft, nullptr);
}

Status Instances::BeginExport(const std::string& source_label, Engine& source, Export* pinned) {
  const Entry entry = EntryOf(source_label);
  return pinned->Pin([&](const FileVisitor& visit) { return source.VisitCheckpoint(*entry.folder, visit); });
}

Status Instances::BeginImport(const std::string& label, std::vector<CheckpointFile> files,
                              std::unique_ptr<Import>* import) {
  std::unique_ptr<Draft> draft;
  KAISO_RETURN_IF_ERROR(NewDraft(label, "", IncomingFiles::EngineOf(files), &draft));
  KAISO_RETURN_IF_ERROR(IncomingFiles::Check(files, *draft->folder));
  *import = std::make_unique<Import>(std::move(draft), std::move(files));
  return Status::OK();
}

Status Instances::Import::Finish() {
  if (std::exchange(finished_, true)) return Status::InvalidArgument("the import is over");
  KAISO_RETURN_IF_ERROR(files_.RequireWhole());
  const auto verify = [&](Engine& trial) {
    for (const CheckpointFile& file : trial.Tables()) {
      if (IsChunk(file.name) || IsBuffer(file.name)) KAISO_RETURN_IF_ERROR(trial.VerifyTable(file.name));
    }
    return files_.Verify(trial.db());
  };
  KAISO_RETURN_IF_ERROR(draft_->owner.Prove(*draft_, verify));
  return draft_->owner.List(*draft_, nullptr);
}

}  // namespace kaiso::storage
