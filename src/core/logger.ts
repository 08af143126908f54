/** Fields and messages never hold a body or a secret. A relay's warning that has a `file` shows among the failures in `status`. */
type LogMethod = (fields: Record<string, unknown>, message: string) => void;

export interface Logger {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
  child(fields: Record<string, unknown>): Logger;
}
