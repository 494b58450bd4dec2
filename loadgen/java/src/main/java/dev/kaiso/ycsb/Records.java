package dev.kaiso.ycsb;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.EOFException;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;

/** A record's fields as one value: a byte for the format's version, then each field's name, length and bytes. */
final class Records {
  private static final int FORMAT = 1;

  private Records() {}

  static byte[] encode(Map<String, byte[]> fields) throws IOException {
    ByteArrayOutputStream value = new ByteArrayOutputStream();
    DataOutputStream out = new DataOutputStream(value);
    out.write(FORMAT);
    for (Map.Entry<String, byte[]> field : fields.entrySet()) {
      out.writeUTF(field.getKey());
      out.writeInt(field.getValue().length);
      out.write(field.getValue());
    }
    return value.toByteArray();
  }

  static Map<String, byte[]> decode(byte[] value) throws IOException {
    DataInputStream in = new DataInputStream(new ByteArrayInputStream(value));
    if (in.read() != FORMAT) {
      throw new IOException("the value is no YCSB record, or comes from a newer binding: use another table");
    }
    Map<String, byte[]> fields = new HashMap<>();
    try {
      while (in.available() > 0) {
        String name = in.readUTF();
        int length = in.readInt();
        if (length < 0 || length > in.available()) {
          throw new EOFException();
        }
        fields.put(name, in.readNBytes(length));
      }
    } catch (EOFException e) {
      throw new IOException("the record is cut short", e);
    }
    return fields;
  }
}
