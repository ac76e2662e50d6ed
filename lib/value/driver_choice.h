#include "value/codec.h"
