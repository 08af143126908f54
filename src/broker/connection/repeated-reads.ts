import type { NatsConnection } from '@nats-io/transport-node';
import { SECOND } from '../../core/text/duration.js';
import type { Liveness } from './liveness.js';

const READ = /\.STREAM\.(INFO|LIST|NAMES|MSG\.GET)\b/;
const REPEAT_EVERY_MS = SECOND;

/**
 * Around an election, a cluster drops some requests without an answer. So a read is asked again while it is
 * unanswered, instead of waiting out its time limit. The first request stays open, and decides when it fails.
 */
export function repeatUnansweredReads(nats: NatsConnection, liveness: Liveness): void {
  const request = nats.request.bind(nats);
  nats.request = (...args) => {
    if (!READ.test(args[0])) return request(...args);
    let timer: NodeJS.Timeout | undefined;
    const answer = new Promise<Awaited<ReturnType<typeof request>>>((resolve, reject) => {
      async function repeat(): Promise<void> {
        // On a slow link the answer may be on its way.
        await liveness.roundTrip();
        if (!timer) return;
        timer.refresh();
        resolve(await request(...args));
      }
      request(...args).then(resolve, reject);
      timer = setTimeout(() => void repeat().catch(() => undefined), REPEAT_EVERY_MS);
    });
    return answer.finally(() => {
      clearTimeout(timer);
      timer = undefined;
    });
  };
}
