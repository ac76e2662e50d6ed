#include "store/keyspace_scan.h"
