# What the tests of backups need. The Makefile includes this.

e2e-programs: .toolchain/backup/.done
