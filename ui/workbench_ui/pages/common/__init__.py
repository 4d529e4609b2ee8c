"""What several pages share: their base class, and the cards and details that they have in common."""
