include("${CMAKE_CURRENT_LIST_DIR}/../../../share/kaiso/import.cmake")
kaiso_import(Kaiso::kaiso LIBRARY kaiso)
