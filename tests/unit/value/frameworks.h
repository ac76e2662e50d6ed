/* A constant for each framework. The product has none, so that no code can single one out. */
#pragma once

#include "value/codec.h"
#include "value/framework_rows.h"

#define POSITION(id, framework, name) id,
enum { FRAMEWORK_NONE, FRAMEWORK_ROWS(POSITION) };
