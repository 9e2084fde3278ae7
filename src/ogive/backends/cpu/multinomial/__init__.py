"""Operations that only the multinomial family needs."""
