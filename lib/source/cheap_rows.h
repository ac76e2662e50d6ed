#include "source/query.h"
