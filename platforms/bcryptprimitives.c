/* Polars asks this library of Windows for random bytes, and Wine 8 does not have it. */
#include <windows.h>

#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *out, SIZE_T n) {
    return RtlGenRandom(out, (ULONG)n);
}
