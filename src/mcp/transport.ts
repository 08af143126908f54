import { type JSONRPCMessage, type RequestId, serializeMessage } from '@modelcontextprotocol/server';
import { StdioServerTransport } from '@modelcontextprotocol/server/stdio';
import { onAbort } from '../platform/async/abort.js';

/** The SDK's stdio transport, which also tells whether a call's result has left this process. */
export class ConfirmingTransport extends StdioServerTransport {
  readonly #unanswered = new Map<RequestId, (isWritten: boolean) => void>();

  /**
   * False if the call ends in any other way. Once the write has begun, a cancellation changes nothing: OpenCode
   * also cancels calls whose results it has taken.
   */
  whenWritten(id: RequestId, cancelled: AbortSignal): Promise<boolean> {
    return new Promise((resolve) => {
      this.#unanswered.set(id, resolve);
      onAbort(cancelled, () => this.#take(id)?.(false));
    });
  }

  override send(message: JSONRPCMessage): Promise<void> {
    const confirm = 'method' in message || message.id === undefined ? undefined : this.#take(message.id);
    return new Promise((resolve, reject) => {
      process.stdout.write(serializeMessage(message), (error) => {
        confirm?.(!error && 'result' in message);
        if (error) reject(error);
        else resolve();
      });
    });
  }

  #take(id: RequestId): ((isWritten: boolean) => void) | undefined {
    const confirm = this.#unanswered.get(id);
    this.#unanswered.delete(id);
    return confirm;
  }
}
