"""Operations that combine inference and a store."""
