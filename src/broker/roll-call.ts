import { randomUUID } from 'node:crypto';
import { RequestError } from '@nats-io/transport-node';
import { z } from 'zod';
import { messageOf } from '../core/errors.js';
import { type HostReport, hostReportSchema, onOurClock } from '../core/host-report.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { jsonIn } from './connection.js';
import { translated } from './nats-errors.js';
import { gatewaySubject, namesIn, rollCallSubject, STREAMS } from './subjects.js';
import type { TeamContext } from './team-context.js';

const ANSWER_TIMEOUT_MS = 3000;
const REPORT = 'report';

const presentSchema = z.object({
  agent: z.string(),
  instance: z.string().optional(),
  /** It is there to take tasks, so it is idle whenever it holds none. */
  takesTasks: z.boolean().optional(),
});
export type Present = z.infer<typeof presentSchema>;
const answerSchema = z.object({ present: z.array(presentSchema) });

/** Asks relays and gateways who is there right now. No heartbeat is needed, and no clock is compared. */
export class RollCall {
  readonly #context: TeamContext;
  #gatewayId: string | undefined;

  constructor(context: TeamContext) {
    this.#context = context;
  }

  answerAs(who: string, present: () => Present[], report?: () => HostReport): void {
    this.#context.connection.nats.subscribe(rollCallSubject(who), {
      callback: (error, request) => {
        if (error) return;
        try {
          request.respond(JSON.stringify(request.string() === REPORT ? report?.() : { present: present() }));
        } catch (cause) {
          this.#context.log.warn({ cause: messageOf(cause) }, 'Cannot answer a roll call');
        }
      },
    });
  }

  /** Gateways are not in the roster, so each lists itself for as long as this connection lasts. */
  async answerAsGateway(present: () => Present[]): Promise<void> {
    const { connection, sign } = this.#context;
    const id = this.#gatewayId ?? `@${randomUUID()}`;
    if (!this.#gatewayId) this.answerAs(id, present);
    this.#gatewayId = id;
    await translated(() => connection.store(gatewaySubject(id), { version: FORMAT_VERSION }, sign));
  }

  /** Nobody, if its relay does not answer. */
  async onHost(host: string): Promise<Present[]> {
    return (await this.#ask(host)) ?? [];
  }

  /** Undefined if its relay does not answer. */
  async reportOf(host: string): Promise<HostReport | undefined> {
    const report = await this.#request(host, REPORT, hostReportSchema);
    return typeof report === 'string' ? undefined : onOurClock(report, Date.now());
  }

  async onGateways(): Promise<Present[]> {
    const { connection } = this.#context;
    const subjects: string[] = [];
    for await (const { subject } of connection.scan(STREAMS.presence, gatewaySubject()))
      subjects.push(subject);
    const answers = subjects.map(async (filter) => {
      const present = await this.#ask(namesIn(filter)[1] ?? '');
      if (!present) await translated(() => connection.manager.streams.purge(STREAMS.presence, { filter }));
      return present ?? [];
    });
    return (await Promise.all(answers)).flat();
  }

  /** Undefined if the server knows for sure that nobody listens. */
  async #ask(who: string): Promise<Present[] | undefined> {
    const answer = await this.#request(who, '', answerSchema);
    return answer === 'absent' ? undefined : answer === 'silent' ? [] : answer.present;
  }

  async #request<T extends object>(
    who: string,
    question: string,
    schema: z.ZodType<T>,
  ): Promise<T | 'absent' | 'silent'> {
    const { nats, signal } = this.#context.connection;
    try {
      const { data } = await nats.request(rollCallSubject(who), question, { timeout: ANSWER_TIMEOUT_MS });
      return schema.parse(jsonIn(data));
    } catch (error) {
      signal.throwIfAborted();
      return error instanceof RequestError && error.isNoResponders() ? 'absent' : 'silent';
    }
  }
}
