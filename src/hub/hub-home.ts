import { join } from 'node:path';
import { z } from 'zod';
import type { TeamAccess } from '../broker/team-link.js';
import { PostriderError } from '../core/errors.js';
import { GATEWAY, nameSchema } from '../core/names.js';
import { rosterSchema } from '../core/roster.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { hostKeysSchema } from '../identity/host-home.js';
import { accountSchema, operatorSchema } from '../identity/nats-keys.js';
import { encodePass } from '../identity/passes.js';
import { signingKeysSchema } from '../identity/signatures.js';
import { joinAddress } from '../platform/address.js';
import { JsonFile } from '../platform/json-file.js';

const version = z.literal(FORMAT_VERSION);

const keysSchema = z.object({
  version,
  operator: operatorSchema,
  /** Signs rosters. Every host pins it when it joins. */
  hub: signingKeysSchema,
  /** Signs what gateways and the hub's housekeeping publish. */
  gateway: signingKeysSchema,
  adminSecret: z.string(),
});
export type HubKeys = z.infer<typeof keysSchema>;

const portsSchema = z.object({ version, listen: z.string(), nats: z.int(), grpc: z.int(), http: z.int() });
export type Ports = z.infer<typeof portsSchema>;

const teamSchema = rosterSchema
  .pick({ revision: true, hosts: true, agents: true, queues: true, layoutOptions: true, formerHolders: true })
  .extend({
    name: nameSchema,
    revocations: rosterSchema.shape.revocations,
    account: accountSchema,
    /** The hub's home is a host of every team. */
    ownHost: hostKeysSchema.extend({ natsJwt: z.string() }),
    invitations: z.array(
      z.object({
        host: nameSchema,
        secretHash: z.string(),
        expiresAtMs: z.int(),
        usedBy: z.string().optional(),
      }),
    ),
  });
export type TeamRecord = z.infer<typeof teamSchema>;

const teamsSchema = z.object({ version, teams: z.array(teamSchema) });

/** What a hub keeps in files. It is the truth about teams and names; the store gets a signed copy. */
export class HubHome {
  readonly home: string;
  readonly folder: string;
  readonly lockFolder: string;
  readonly keys: JsonFile<HubKeys>;
  readonly ports: JsonFile<Ports>;
  readonly #teams: JsonFile<z.infer<typeof teamsSchema>>;

  constructor(home: string) {
    this.home = home;
    this.folder = join(home, 'hub');
    this.lockFolder = join(home, 'locks', 'hub');
    this.keys = new JsonFile(join(this.folder, 'keys.json'), keysSchema);
    this.ports = new JsonFile(join(this.folder, 'ports.json'), portsSchema);
    this.#teams = new JsonFile(join(this.folder, 'teams.json'), teamsSchema);
  }

  teams(): TeamRecord[] {
    return this.#teams.read()?.teams ?? [];
  }

  saveTeams(teams: TeamRecord[]): Promise<void> {
    return this.#teams.write({ version: FORMAT_VERSION, teams });
  }

  /** Undefined unless a hub has run in this home. */
  identity(): HubIdentity | undefined {
    const [keys, ports] = [this.keys.read(), this.ports.read()];
    return keys && ports && new HubIdentity(keys, ports);
  }

  requireIdentity(): HubIdentity {
    const identity = this.identity();
    if (identity) return identity;
    throw new PostriderError(
      'denied',
      `No hub has run in ${this.home}. Run this in the hub's home (POSTRIDER_HOME)`,
    );
  }
}

export class HubIdentity {
  readonly keys: HubKeys;
  readonly listen: string;
  readonly addresses: { nats: string; grpc: string; http: string };

  constructor(keys: HubKeys, { listen, nats, grpc, http }: Ports) {
    this.keys = keys;
    this.listen = listen;
    this.addresses = {
      nats: joinAddress(listen, nats),
      grpc: joinAddress(listen, grpc),
      http: joinAddress(listen, http),
    };
  }

  adminToken(): string {
    return encodePass('token', { address: this.addresses.grpc, team: '', secret: this.keys.adminSecret });
  }

  accessTo({ name, account }: TeamRecord): TeamAccess {
    const login = { address: this.addresses.nats, ...account.owner };
    return {
      team: name,
      login,
      signer: GATEWAY,
      signingKeys: this.keys.gateway,
      hubKey: this.keys.hub.public,
    };
  }
}
