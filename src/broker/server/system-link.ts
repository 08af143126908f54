// The system account, which only hubs are in: their requests to their servers, and to each other.
import type { NatsConnection } from '@nats-io/transport-node';
import { PostriderError } from '../../core/errors.js';
import { jsonIn, serve } from '../connection/connection.js';
import { dial, type NatsLogin } from '../connection/dial.js';
import { translated } from '../connection/nats-errors.js';
import type { HubVersion } from './server-versions.js';

const CONFIG_SUBJECT = 'postrider.share';
const CONFIG_CHANGED_SUBJECT = 'postrider.share.changed';

/** Does some work on a connection of its own. */
export async function connected<T>(
  login: NatsLogin,
  work: (nats: NatsConnection) => T | Promise<T>,
): Promise<T> {
  const nats = await dial(login, 'hub');
  try {
    return await work(nats);
  } finally {
    await nats.close();
  }
}

/** Says which server it is. */
export async function serverInfo(login: NatsLogin): Promise<{ version: string; isClustered: boolean }> {
  const { version = '', cluster } = (await connected(login, ({ info }) => info)) ?? {};
  return { version, isClustered: cluster !== undefined };
}

function askServer(login: NatsLogin, verb: string, options?: (version: string) => object) {
  return connected(login, async (nats) => {
    const { server_id: id = '', version = '' } = nats.info ?? {};
    const [subject, body] = [`$SYS.REQ.SERVER.${id}.${verb}`, options && JSON.stringify(options(version))];
    const reply = await translated(() => nats.request(subject, body, { timeout: 5000 }));
    return reply.json<{
      error?: { description?: string };
      data?: { error?: string; config?: { sync_always?: boolean } };
    }>();
  });
}

/** Has the server read its config and certificates again. Its connections stay. */
export async function reloadServer(login: NatsLogin): Promise<void> {
  const { error } = await askServer(login, 'RELOAD');
  if (error) throw new PostriderError('internal', `nats-server did not reload: ${error.description ?? ''}`);
}

export async function syncsEachWrite(login: NatsLogin): Promise<boolean | undefined> {
  const config = (await askServer(login, 'JSZ')).data?.config;
  return config && config.sync_always === true;
}

/** Why the server is not following the cluster's leader or, if that is asked, has not caught up with every stream. */
export async function whyOutOfSync(
  login: NatsLogin,
  { withStreams = false } = {},
): Promise<string | undefined> {
  const options = (version: string): object => ({
    [version.startsWith('2.10.') ? 'js-server-only' : 'js-meta-only']: !withStreams,
  });
  return (await askServer(login, 'HEALTHZ', options)).data?.error;
}

interface StoreReport {
  data?: {
    account_details?: { stream_detail?: { name: string; state: { last_seq: number } }[] }[];
  };
}

/** The answers of as many of that number of servers as give one. */
function askServers<T>(login: NatsLogin, verb: string, asked: object, servers: number): Promise<T[]> {
  return connected(login, async (nats) => {
    const options = { strategy: 'count', maxMessages: servers, maxWait: 2000 } as const;
    const replies = await nats.requestMany(`$SYS.REQ.SERVER.PING.${verb}`, JSON.stringify(asked), options);
    const answers = [];
    for await (const reply of replies) answers.push(reply.json<T>());
    return answers;
  });
}

export async function versionsOf(login: NatsLogin, servers: number): Promise<HubVersion[]> {
  const answers = await askServers<{ server: { name: string; ver: string } }>(login, 'VARZ', {}, servers);
  return answers
    .map(({ server }) => ({ name: server.name, version: server.ver }))
    .sort((one, other) => one.name.localeCompare(other.name));
}

/** What each server that answers has on its own disk of an account's streams. A leader's view of that can be out of date. */
export async function copiesOf(
  login: NatsLogin,
  account: string,
  servers: number,
): Promise<{ name: string; lastSequence: number }[]> {
  const asked = { account, accounts: true, streams: true };
  const reports = await askServers<StoreReport>(login, 'JSZ', asked, servers);
  return reports
    .flatMap(({ data }) => data?.account_details ?? [])
    .flatMap(({ stream_detail: streams = [] }) => streams)
    .map(({ name, state }) => ({ name, lastSequence: state.last_seq }));
}

interface ClusterConfigListeners {
  /** The first hub's. */
  answer?: (asker: unknown) => Promise<unknown>;
  /** A joined hub's. */
  onChange?: () => void;
}

/** Carries what joined hubs must know from the first. It connects when it is used. */
export class ClusterConfigLink {
  readonly #login: NatsLogin;
  readonly #listeners: ClusterConfigListeners;
  #nats: NatsConnection | undefined;

  constructor(login: NatsLogin, listeners: ClusterConfigListeners) {
    this.#login = login;
    this.#listeners = listeners;
  }

  /** Calls must not overlap. */
  async connect(): Promise<NatsConnection> {
    if (this.#nats?.isClosed() === false) return this.#nats;
    const nats = (this.#nats = await dial(this.#login, 'hub'));
    const { answer, onChange } = this.#listeners;
    if (onChange) nats.subscribe(CONFIG_CHANGED_SUBJECT, { callback: onChange });
    if (answer) serve(nats, CONFIG_SUBJECT, async ({ data }) => JSON.stringify(await answer(jsonIn(data))));
    return nats;
  }

  /** A hint: joined hubs also ask on a timer. */
  announce(): void {
    if (this.#nats?.isClosed() === false) this.#nats.publish(CONFIG_CHANGED_SUBJECT);
  }

  /** After a failure it dials again, since this server may have no route to the first hub's. */
  async ask(asker: unknown): Promise<unknown> {
    const nats = await this.connect();
    try {
      return jsonIn(
        (await translated(() => nats.request(CONFIG_SUBJECT, JSON.stringify(asker), { timeout: 2000 }))).data,
      );
    } catch (error) {
      await nats.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    await this.#nats?.close();
  }
}
