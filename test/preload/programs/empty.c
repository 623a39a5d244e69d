/* Linked and patched in many ways, for the launcher to inspect. */
int main(void)
{
    return 0;
}
