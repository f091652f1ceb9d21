#include "base/text.h"
#include "bind/bind.h"
#include "elf/elf_image.h"

static int build_id(lua_State *L) {
    bind_check_fd(L, 1);
    struct buffer *text = bind_new_buffer(L);
    struct elf_image *image;
    struct error *error = elf_image_open(bind_take_fd(L, 1), &image);
    if (error)
        return bind_failure(L, error);
    const uint8_t *id;
    size_t size = elf_image_build_id(image, &id);
    text_append_hex(text, id, size);
    elf_image_close(image);
    if (!text->size)
        return 0;
    bind_finish_buffer(L);
    return 1;
}

const luaL_Reg bind_elf_module[] = {{"build_id", build_id}, {0}};
