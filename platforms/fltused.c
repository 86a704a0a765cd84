/* Code from MSVC that uses floating point, such as NumPy's static library, refers to this symbol.
 * Nothing reads it, but MinGW's libraries lack it. */
int _fltused;
