include("${CMAKE_CURRENT_LIST_DIR}/../../../share/kaiso/import.cmake")
kaiso_import(Kaiso::tiers LIBRARY kaiso_tiers ENGINE librocksdb.so.11)
kaiso_import(Kaiso::leveldb LIBRARY kaiso_leveldb ENGINE libleveldb.so.1)
