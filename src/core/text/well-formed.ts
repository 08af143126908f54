// A text that was cut inside an emoji ends in half a character. A model's API refuses every later request of a
// session that has read one, and a strict protobuf client the whole stream. So each way out replaces it with U+FFFD.
import { wellFormedJson } from './json-text.js';
import type { Mail } from '../mail/message.js';

/** For a layout, which may write any of this as JSON. Every layout's native text is JSON, or holds it. */
export function wellFormedMessage(message: Mail): Mail {
  const { body, data, native } = message.content;
  return wellFormed({
    ...message,
    content: {
      body,
      data: data && wellFormedJson(data),
      native: native && { ...native, text: wellFormedJson(native.text) },
    },
  });
}

/** The same value, or a copy with its strings made well-formed. A key that ends in `Json` holds JSON text. */
export function wellFormed<T>(value: T, key = ''): T {
  if (typeof value === 'string')
    return (key.endsWith('Json') ? wellFormedJson(value) : value.toWellFormed()) as T;
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value;
  let copy: T | undefined;
  for (const name in value) {
    const fixed = wellFormed(value[name], name);
    if (Object.is(fixed, value[name])) continue;
    copy ??= (Array.isArray(value) ? [...value] : { ...value }) as T;
    copy[name] = fixed;
  }
  return copy ?? value;
}
