// Protobuf's spelling of times and enums, and ours.
import { DAY } from '../core/text/duration.js';
import { PostriderError } from '../core/errors.js';
import { quoted } from '../core/text/text.js';
import { AGENT_STATES, DELIVERY_STATES, KINDS, SESSION_STATES, TASK_STATUSES } from '../core/vocabulary.js';

/** The most that one call may wait, and the longest lease. */
export const MAX_WAIT_MS = DAY;

/** Durations and timestamps have the same shape. */
export interface WireTime {
  seconds: number;
  nanos: number;
}

export const wireTime = (ms: number): WireTime => ({
  seconds: Math.floor(ms / 1000),
  nanos: Math.floor((ms % 1000) * 1e6),
});
export const msOf = ({ seconds, nanos }: WireTime): number => seconds * 1000 + Math.round(nanos / 1e6);
export const wireTimestamp = (iso: string): WireTime => wireTime(Date.parse(iso));
export const isoOf = (time: WireTime | null): string => new Date(time ? msOf(time) : 0).toISOString();

function enumCodec<Prefix extends string, Word extends string>(prefix: Prefix, words: readonly Word[]) {
  const spelled = (word: Word) => `${prefix}_${word.toUpperCase()}` as `${Prefix}_${Uppercase<Word>}`;
  return {
    /** Protobuf would silently drop a name that it does not know. */
    encode(word: Word) {
      if (words.includes(word)) return spelled(word);
      const what = prefix.toLowerCase().replace('_', ' ');
      throw new PostriderError('invalid', `${quoted(word)} is not a ${what}: use one of ${words.join(', ')}`);
    },
    /** Undefined for "unspecified", and for a value from a newer release. */
    decode: (name: string | number): Word | undefined => words.find((word) => spelled(word) === name),
  };
}

export const kindCodec = enumCodec('KIND', KINDS);
export const deliveryStateCodec = enumCodec('DELIVERY_STATE', DELIVERY_STATES);
export const taskStatusCodec = enumCodec('TASK_STATUS', TASK_STATUSES);
export const agentStateCodec = enumCodec('AGENT_STATE', AGENT_STATES);
export const sessionStateCodec = enumCodec('SESSION_STATE', SESSION_STATES);

/** In a cluster, each answer's metadata lists the joined hubs' gateways, with spaces between them. */
export const GATEWAYS_HEADER = 'postrider-gateways';
/** Likewise, the `--url` of each hub that has one. Clients of the first release could not dial those. */
export const URLS_HEADER = 'postrider-urls';

/** The most calls in one message of a pipeline. */
export const MAX_PIPED_CALLS = 256;

export const MAX_LOG_CHUNK_BYTES = 256 * 1024;

/** Pings and their answers come to less than this between two checks of a connection. */
export const PING_BYTES = 256;

/** Both ends ping, but judge a connection by its bytes, so gRPC itself must never time a ping out. */
export const PING_TIMEOUT_MS = 2 ** 31 - 1;

/** An answer about leases is abridged if its tasks have more characters of text than this. */
export const SHORT_TEXT = 8192;
