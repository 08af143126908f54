import type { AdminClient } from '../client/admin-client.js';
import type { TaskSyncClient } from '../client/task-sync-client.js';
import type { Postrider } from '../client/postrider.js';
import { type Membership, tokenOf } from '../config/host-home.js';

/** This host's clients of the gateway, made when first needed: most relays need none, and gRPC is slow to load. */
export class GatewayClients {
  readonly #access: { token: string; address: string };
  readonly #closed: AbortSignal;
  #sdk: Promise<Postrider> | undefined;
  #admin: Promise<AdminClient> | undefined;
  #taskSync: Promise<TaskSyncClient> | undefined;

  constructor(membership: Membership, closed: AbortSignal) {
    this.#access = { token: tokenOf(membership), address: '' };
    this.#closed = closed;
  }

  sdk(): Promise<Postrider> {
    return (this.#sdk ??= import('../client/postrider.js').then(
      ({ Postrider }) => new Postrider(this.#access),
    ));
  }

  admin(): Promise<AdminClient> {
    const options = { ...this.#access, signal: this.#closed };
    return (this.#admin ??= import('../client/admin-client.js').then(
      ({ AdminClient }) => new AdminClient(options),
    ));
  }

  taskSync(): Promise<TaskSyncClient> {
    return (this.#taskSync ??= import('../client/task-sync-client.js').then(
      ({ TaskSyncClient }) => new TaskSyncClient(this.#access),
    ));
  }

  async close(): Promise<void> {
    (await this.#sdk)?.close();
    (await this.#admin)?.close();
    (await this.#taskSync)?.close();
  }
}
