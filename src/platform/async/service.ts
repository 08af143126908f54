/**
 * Something that works in the background. Its constructor only stores what it is given, and whoever
 * constructs it starts and stops it. What goes wrong meanwhile is set in its log's `problems`.
 */
export interface Service {
  /** Called once. If it throws, it leaves nothing running. */
  start(): void | Promise<void>;
  /** Resolves once no work is left running. Safe to repeat, and safe without `start`. */
  stop(): Promise<void>;
}
