/** One call of a tool. */
export interface ToolCall {
  /** Aborted if the client cancels the call, or goes away. */
  signal: AbortSignal;
  /** Whether the result has reached the client. It settles only after the tool has returned or been cancelled. */
  written: Promise<boolean>;
  /** On the clock of `performance.now`. Waits count from here, since clients time the whole call. */
  startedAt: number;
}

export const leftOf = (waitMs: number, { startedAt }: ToolCall): number =>
  Math.max(0, startedAt + waitMs - performance.now());

/** How long the end of a session waits for the hub. Clients kill a server that takes much longer. */
export const CLOSING_MS = 3000;
