#include "compare/record.h"
