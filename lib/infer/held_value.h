#include "compare/key.h"
