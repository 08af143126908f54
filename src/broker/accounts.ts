// NATS in operator mode: an account for each team, and a user for each host.
import {
  type Account as AccountClaims,
  createAccount,
  createOperator,
  createUser,
  decode,
  encodeAccount,
  encodeOperator,
  encodeUser,
  fromPublic,
  fromSeed,
  type KeyPair,
} from '@nats-io/jwt';
import { nanos } from '@nats-io/transport-node';
import { HOUR, SECOND } from '../core/duration.js';
import { PostriderError } from '../core/errors.js';
import type { HostKeys, PublicHostKeys } from '../identity/host-home.js';
import type { Account, Operator } from '../identity/nats-keys.js';
import { hashOf, newSecret } from '../identity/secrets.js';
import { newSigningKeys } from '../identity/signatures.js';
import { pause } from '../platform/waiting.js';
import { dial, type NatsLogin } from './connection.js';
import { translated } from './nats-errors.js';
import {
  activitySubject,
  BLOB_BUCKET,
  handoverSubject,
  historySubject,
  inboxPrefixOf,
  LEADER_ELECTED,
  mailSubject,
  receiptSubject,
  rollCallSubject,
  ROSTER_SUBJECT,
  STREAMS,
} from './subjects.js';

// A limit that is left out means zero.
const UNLIMITED = { conn: -1, subs: -1, data: -1, payload: -1, imports: -1, exports: -1, wildcards: true };
const JETSTREAM = { disk_storage: -1, mem_storage: -1, streams: -1, consumer: -1 };

// A revocation covers only JWTs issued before its stamp, and the clock may have gone back since.
const REVOKED_FOR_GOOD = Date.UTC(2200, 0) / SECOND;

const seedOf = (keys: KeyPair): string => Buffer.from(keys.getSeed()).toString();
const keysOf = (seed: string): KeyPair => fromSeed(Buffer.from(seed));

async function newAccount(name: string, signer: KeyPair, limits: object): Promise<Account> {
  const keys = createAccount();
  const owner = createUser();
  return {
    seed: seedOf(keys),
    publicKey: keys.getPublicKey(),
    jwt: await encodeAccount(name, keys, { limits }, { signer }),
    owner: { seed: seedOf(owner), jwt: await encodeUser('hub', owner, keys) },
  };
}

export async function newOperator(): Promise<Operator> {
  const keys = createOperator();
  const system = await newAccount('SYS', keys, UNLIMITED);
  const jwt = await encodeOperator('postrider', keys, { system_account: system.publicKey });
  return { seed: seedOf(keys), jwt, system };
}

export function newTeamAccount(operator: Operator, team: string): Promise<Account> {
  return newAccount(team, keysOf(operator.seed), { ...UNLIMITED, ...JETSTREAM });
}

/** The same account with no room for a connection. Pushing it cuts off everybody in it. */
export async function closedAccount(operator: Operator, account: Account): Promise<Account> {
  const limits = { ...UNLIMITED, conn: 0 };
  const jwt = await encodeAccount(
    'deleted',
    keysOf(account.seed),
    { limits },
    { signer: keysOf(operator.seed) },
  );
  return { ...account, jwt };
}

/** The same account with one more user shut out, for good. */
export async function accountWithout(
  operator: Operator,
  account: Account,
  userKey: string,
): Promise<Account> {
  const { name, iat, nats } = decode<AccountClaims>(account.jwt);
  // Servers that compare their copies keep the one issued later, in whole seconds.
  await pause(Math.max(0, Math.min((iat + 1) * SECOND + 5 - Date.now(), SECOND + 5)));
  const claims = { ...nats, revocations: { ...nats.revocations, [userKey]: REVOKED_FOR_GOOD } };
  const jwt = await encodeAccount(name, keysOf(account.seed), claims, { signer: keysOf(operator.seed) });
  return { ...account, jwt };
}

export function newHostKeys(): HostKeys {
  return { signingKeys: newSigningKeys(), natsSeed: seedOf(createUser()), secret: newSecret() };
}

export function publicHalvesOf({ signingKeys, natsSeed, secret }: HostKeys): PublicHostKeys {
  return {
    signingKey: signingKeys.public,
    natsKey: keysOf(natsSeed).getPublicKey(),
    secretHash: hashOf(secret),
  };
}

export function isUserKey(text: string): boolean {
  try {
    return fromPublic(text).getPublicKey().startsWith('U');
  } catch {
    return false;
  }
}

/** A host publishes mail and receipts only under its own name, and cannot reach the board or write the roster. */
export function hostJwt(account: Account, host: string, userKey: string): Promise<string> {
  const { mail, receipts, roster, presence, blobs } = STREAMS;
  const publish = [
    mailSubject({ origin: host }),
    receiptSubject({}, host),
    activitySubject(undefined, host),
    'handover.*',
    historySubject(),
    `$O.${BLOB_BUCKET}.>`,
    // An upload that fails purges its own chunks.
    `$JS.API.STREAM.PURGE.${blobs}`,
    ...[mail, receipts, roster, presence, blobs].map((stream) => `$JS.API.STREAM.MSG.GET.${stream}`),
    // A consumer with several filters is made without its name in the subject.
    `$JS.API.CONSUMER.CREATE.${mail}`,
    ...['CREATE', 'DELETE', 'MSG.NEXT'].map((verb) => `$JS.API.CONSUMER.${verb}.${mail}.>`),
  ];
  const subscribe = [
    `${inboxPrefixOf(host)}.>`,
    LEADER_ELECTED,
    ROSTER_SUBJECT,
    receiptSubject({ origin: host }),
    handoverSubject(host),
    rollCallSubject(host),
    historySubject(host),
    activitySubject(),
  ];
  return encodeUser(host, fromPublic(userKey), keysOf(account.seed), {
    pub: { allow: publish },
    sub: { allow: subscribe },
    resp: { max: 1, ttl: nanos(HOUR) },
  });
}

/** Makes the server know an account. Safe to repeat. */
export async function pushAccount(system: NatsLogin, account: Account): Promise<void> {
  const nats = await dial(system, 'hub');
  try {
    const reply = await translated(() =>
      nats.request('$SYS.REQ.CLAIMS.UPDATE', account.jwt, { timeout: 5000 }),
    );
    const { error } = reply.json<{ error?: { description?: string } }>();
    if (error) throw new PostriderError('internal', `NATS refused the account: ${error.description ?? ''}`);
  } finally {
    await nats.close();
  }
}
