"""Operations on pictures and boxes."""
