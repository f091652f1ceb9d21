// Types and parameter lists as text, from their encoding in metadata and in ReadyToRun images.
#pragma once

#include "runtime/dotnet/assembly.h"
#include "runtime/dotnet/metadata.h"

// "Some.Space.Outer+Inner", for a row of TypeDef.
bool signature_append_definition(const struct metadata *metadata, uint32_t row, struct buffer *out);

// "void (int32,!0[])", from the signature of a method.
bool signature_append_method(const struct metadata *metadata, struct region signature,
                             struct buffer *out);

// The same for a signature that the runtime has made, which gives some types by their handles.
bool signature_append_stored(const struct metadata *metadata, struct region signature,
                             struct type_namer namer, struct buffer *out);

// A ReadyToRun image numbers the modules whose types it uses.
struct signature_modules {
    const struct metadata *home; // of the types that have no such number
    const struct metadata *(*find)(void *context, uint32_t number);
    void *context;
};

// Takes one type from a ReadyToRun signature, where it is in `metadata` unless it says otherwise.
// Returns the metadata that the type itself turned out to be in; NULL if it cannot be named, or is
// a primitive.
const struct metadata *signature_append_type(struct signature_modules modules,
                                             const struct metadata *metadata,
                                             struct region *signature, struct buffer *out);

// Takes a type that has a code in place of a name, such as `string`, if one comes next.
bool signature_take_primitive(struct region *signature);

// Takes one type, with no look at any metadata.
void signature_skip_type(struct region *signature);
