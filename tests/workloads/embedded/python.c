// python SCRIPT ARGUMENT...: CPython as a program of its own, to be linked with its static library.
int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv) {
    argv[0] = "/usr/bin/python3"; // from which it finds its standard library
    return Py_BytesMain(argc, argv);
}
