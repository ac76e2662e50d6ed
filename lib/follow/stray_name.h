#include "follow/key_search.h"
