package dev.kaiso;

/**
 * What a write left behind.
 *
 * @param version the key's new version: 0 after a delete, and after a touch of an absent key
 * @param counter the result of an increment
 */
public record WriteResult(long version, long counter) {}
