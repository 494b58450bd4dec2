package dev.kaiso;

/**
 * Counts the records of a {@link Load} that are durable.
 *
 * @param stored includes those that an earlier attempt stored
 * @param storedBytes the size of their keys and values
 * @param present those that were passed over, since their key existed
 */
public record LoadTotals(long stored, long storedBytes, long present) {
  static final LoadTotals NONE = new LoadTotals(0, 0, 0);

  /** {@return how many of the first records are all done} A load that is resumed may leave them out. */
  public long leading() {
    return stored + present;
  }

  LoadTotals plus(LoadTotals more) {
    return new LoadTotals(stored + more.stored, storedBytes + more.storedBytes, present + more.present);
  }
}
