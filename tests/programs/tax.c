/* The store's shared library. */
long add_tax(long amount);

long add_tax(long amount)
{
	return amount + amount / 10; /* line: library */
}
