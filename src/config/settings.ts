import { join } from 'node:path';
import { z } from 'zod';
import { DAY, HOUR, SECOND } from '../core/text/duration.js';
import { PostriderError } from '../core/errors.js';
import { DEFAULT_CALLS_PER_SECOND, DEFAULT_OPEN_CALLS, type Limits, MIB } from '../core/mail/limits.js';
import { LONGEST_NAME, nameSchema } from '../core/team/names.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { writtenBoolean, writtenNames, writtenNumber, writtenWord } from '../core/mail/written-fields.js';
import { JsonFile } from './json-file.js';
import { duration, section } from './setting-values.js';
import { wakeSettingsSchema } from './wake-settings.js';

/** No configured message limit can exceed this. */
const LARGEST_MESSAGE = 64 * MIB;

const wholeNumber = (min: number, max = Number.MAX_SAFE_INTEGER) => writtenNumber(z.int().min(min).max(max));
const portSchema = wholeNumber(0, 65_535);
const storeBytes = (fallback: number) => wholeNumber(MIB).default(fallback);

const shellLine = z.string().trim().min(1);
const gateSchema = section({
  /** A list is a program and its arguments. A text is for the shell. */
  command: z.union(
    [shellLine.transform((line) => ['sh', '-c', line]), z.array(z.string()).min(1)],
    'must be a command line, or a list of a program and its arguments',
  ),
  timeout: duration('60s', 10, HOUR),
  /** Default: every team. */
  teams: writtenNames(z.array(nameSchema)).optional(),
});
export type GateSettings = z.infer<typeof gateSchema>;

const settingsSchema = section({
  version: writtenNumber(z.literal(FORMAT_VERSION)).optional(),
  hub: section({
    listen: z.string().optional(),
    natsPort: portSchema.optional(),
    grpcPort: portSchema.optional(),
    httpPort: portSchema.optional(),
    clusterPort: portSchema.optional(),
    monitorPort: portSchema.optional(),
    advertise: z.preprocess((one) => (typeof one === 'string' ? [one] : one), z.array(z.string())).optional(),
    url: z.string().optional(),
    exposeDashboard: writtenBoolean.optional(),
    tls: writtenBoolean.optional(),
    tlsCert: z.string().optional(),
    tlsKey: z.string().optional(),
    tlsCa: z.string().optional(),
    certificateLife: duration('90d', 2 * SECOND, 3650 * DAY),
    externalServer: z.string().optional(),
    serverDir: z.string().optional(),
    natsServer: z.string().optional(),
    natsReleaseUrl: z.url().optional(),
    download: writtenBoolean.default(true),
  }).prefault({}),
  limits: section({
    messageBytes: wholeNumber(1, LARGEST_MESSAGE).default(8 * MIB),
    attachmentBytes: wholeNumber(1).default(1024 * MIB),
    jsonDepth: wholeNumber(1, 1000).default(64),
    nameLength: wholeNumber(1, LONGEST_NAME - '-cli'.length).default(64),
    mailKeep: duration('14d', SECOND, 3650 * DAY),
    taskKeep: duration('7d', SECOND, 3650 * DAY),
    unknownNameGrace: duration('10s', 0, DAY),
    callsPerSecond: wholeNumber(1).default(DEFAULT_CALLS_PER_SECOND),
    openCalls: wholeNumber(1).default(DEFAULT_OPEN_CALLS),
    loopReplies: wholeNumber(0, 10_000).default(50),
    loopWindow: duration('10m', SECOND, DAY),
  })
    .transform(({ mailKeep, taskKeep, unknownNameGrace, loopWindow, ...rest }): Limits => {
      return {
        ...rest,
        mailKeepMs: mailKeep,
        taskKeepMs: taskKeep,
        unknownNameGraceMs: unknownNameGrace,
        loopWindowMs: loopWindow,
      };
    })
    .prefault({}),
  storage: section({
    mailBytes: storeBytes(1024 * MIB),
    receiptBytes: storeBytes(128 * MIB),
    boardBytes: storeBytes(1024 * MIB),
    blobBytes: storeBytes(4096 * MIB),
    logBytes: storeBytes(256 * MIB),
  }).prefault({}),
  relay: section({
    watch: writtenWord(['native', 'polling']).default('native'),
    rescan: duration('2s', 50, DAY),
    leaseTtl: duration('30s', 100, DAY),
    takeWithin: duration('5m', 100, 20 * DAY),
    claimGrace: duration('30m', SECOND, DAY),
    showLocalMail: writtenBoolean.default(true),
    wake: wakeSettingsSchema,
  }).prefault({}),
  sessions: section({
    /** How long a numbered name outlasts its last session. */
    keep: duration('1d', SECOND, 3650 * DAY),
    /** How many names the sessions of one host or one token may have. */
    max: wholeNumber(1, 1000).default(100),
  }).prefault({}),
  gates: section({ TaskCompleted: gateSchema.optional(), TeammateIdle: gateSchema.optional() }).prefault({}),
  client: section({ timeout: duration('10s', 100, DAY) }).prefault({}),
});
export type Settings = z.infer<typeof settingsSchema>;

export function readSettings(home: string): Settings {
  return new JsonFile(join(home, 'config.json'), settingsSchema).read() ?? settingsSchema.parse({});
}

export function readSettingsFile(path: string): Settings {
  const settings = new JsonFile(path, settingsSchema).read();
  if (!settings) throw new PostriderError('not_found', `There is no file ${path}`);
  return settings;
}

export function gateFor(
  gates: Settings['gates'],
  name: keyof Settings['gates'],
  team: string,
): GateSettings | undefined {
  const gate = gates[name];
  return (gate?.teams?.includes(team) ?? true) ? gate : undefined;
}
