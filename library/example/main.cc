// Counts its runs in a RocksDB database on tiers.

#include <kaiso/tiers.h>
#include <rocksdb/db.h>

#include <cstdio>

int main(int count, char** arguments) {
  if (count != 3) {
    std::fputs("usage: visits TIERS_FILE DATABASE\n", stderr);
    return 2;
  }
  std::unique_ptr<rocksdb::Env> env;  // First, since it must outlive the database.
  rocksdb::Options options;
  options.create_if_missing = true;
  rocksdb::Status status = kaiso::UseTiers(arguments[1], &options, &env);

  std::unique_ptr<rocksdb::DB> db;
  std::string visits = "0";
  if (status.ok()) status = rocksdb::DB::Open(options, arguments[2], &db);
  if (status.ok()) status = db->Get({}, "visits", &visits);
  if (status.ok() || status.IsNotFound()) {
    visits = std::to_string(status.ok() ? std::stoi(visits) + 1 : 1);
    status = db->Put({}, "visits", visits);
  }
  std::puts(status.ok() ? visits.c_str() : status.ToString().c_str());
  return status.ok() ? 0 : 2;
}
