import { z } from 'zod';
import { isUserKey } from '../../broker/server/accounts.js';
import { DAY, SECOND } from '../../core/text/duration.js';
import { PostriderError } from '../../core/errors.js';
import {
  ABILITIES,
  REVOCABLE,
  type RevokeResult,
  type RevokeOptions,
  type TokenLimits,
} from '../../core/team/grants.js';
import { parseJson } from '../../core/text/json-text.js';
import { nameSchema } from '../../core/team/names.js';
import type { OnHeld, RosterRecord } from '../../core/team/roster.js';
import { unlessEmpty, validate } from '../../core/validate.js';
import { type GateName, GATES } from '../../core/vocabulary.js';
import type { PublicHostKeys } from '../../config/host-home.js';
import { decodeCredential, type Credential } from '../../identity/credentials.js';
import { keyTextSchema } from '../../identity/signatures.js';
import type { AdminServiceHandlers } from '../../rpc/generated/postrider/v1/AdminService.js';
import { agentStates } from '../presence/agent-states.js';
import type { Call, Calls } from '../server/calls.js';
import { queueDenied } from '../auth/permissions.js';
import { durationField, orUnset } from '../server/request-fields.js';
import type { Authenticator } from '../auth/authenticator.js';
import { assertHost, type Caller } from '../auth/caller.js';
import type { ServedTeams } from '../served-teams.js';

/** What the hub does for its gateway. Callers have been authorized. A signal is aborted when the caller gives up. */
export interface Administration {
  isAdminSecret(secret: string): boolean;
  createTeam(team: string, signal: AbortSignal): Promise<void>;
  abandonTeam(team: string): Promise<void>;
  deleteTeam(team: string): Promise<void>;
  requireGates(team: string, gates: GateName[]): Promise<void>;
  invite(team: string, invitation: { host: string; lifeMs?: number }, signal: AbortSignal): Promise<string>;
  join(
    invitation: Credential,
    keys: PublicHostKeys,
  ): Promise<{
    host: string;
    natsAddress: string;
    furtherNatsAddresses: string[];
    natsJwt: string;
    hubKey: string;
  }>;
  inviteHub(name: string, lifeMs?: number): Promise<string>;
  /** Returns what that hub needs in order to serve. */
  joinHub(invitation: Credential, hub: unknown): Promise<object>;
  createToken(
    team: string,
    token: { agent: string; onHeld: OnHeld } & TokenLimits,
    signal: AbortSignal,
  ): Promise<string>;
  revoke(team: string, options: RevokeOptions): Promise<RevokeResult>;
  claimAgents(
    team: string,
    claim: {
      host: string;
      agents: string[];
      layout: string;
      onHeld: OnHeld;
      options: Record<string, string>;
      ignoresCase: boolean;
      checkOnly: boolean;
    },
    signal: AbortSignal,
  ): Promise<RosterRecord>;
  releaseAgents(team: string, host: string, agents: string[]): Promise<void>;
  createQueue(team: string, name: string): Promise<void>;
  deleteQueue(team: string, name: string): Promise<void>;
}

const ON_HELD = {
  ON_HELD_UNSPECIFIED: 'refuse',
  ON_HELD_SKIP: 'skip',
  ON_HELD_TAKE_OVER: 'take over',
} as const;

const teamSchema = z.object({ team: nameSchema });
const agentsSchema = z.object({ agents: z.array(nameSchema).max(10_000) });
const claimSchema = agentsSchema.extend({
  layout: nameSchema,
  ignoresCase: z.boolean(),
  checkOnly: z.boolean(),
  options: z.record(nameSchema, z.string().max(256)),
  onHeld: z.enum(Object.keys(ON_HELD) as (keyof typeof ON_HELD)[]).transform((name) => ON_HELD[name]),
});
const lifeField = durationField(SECOND, 3650 * DAY);
const tokenSchema = teamSchema.extend({
  agent: nameSchema,
  life: lifeField,
  only: z.array(z.enum(ABILITIES)).max(ABILITIES.length).transform(unlessEmpty),
  queues: z.array(nameSchema).max(1000).transform(unlessEmpty),
});
const revokeSchema = teamSchema.extend({
  name: nameSchema,
  type: z.string().transform(orUnset).pipe(z.enum(REVOCABLE).optional()),
  keepNames: z.boolean(),
});
const namedSchema = z.object({ name: nameSchema });
const keysSchema = z.object({
  signingKey: keyTextSchema,
  natsKey: z.string().refine(isUserKey, 'is not a public NATS user key'),
  secretHash: keyTextSchema,
});

export function adminHandlers(
  calls: Calls,
  auth: Authenticator,
  teams: ServedTeams,
  hub: Administration,
): AdminServiceHandlers {
  async function assertAdmin(call: Call): Promise<void> {
    if (hub.isAdminSecret(call.token().secret)) return;
    await auth.authenticate(call);
    throw new PostriderError('denied', "Only the admin may do that: run the command in the hub's home");
  }

  async function hostOf(call: Call): Promise<{ team: string; host: string }> {
    const caller = await auth.authenticate(call);
    assertHost(caller);
    return { team: caller.team, host: caller.principal.name };
  }

  async function callerWithAllQueues(call: Call): Promise<Caller> {
    const caller = await auth.authenticate(call);
    if (!caller.principal.grant.queues) return caller;
    throw queueDenied(caller.principal.grant, 'it cannot add or remove one');
  }

  return {
    CreateTeam: calls.unary(async (request, call) => {
      await assertAdmin(call);
      await hub.createTeam(validate(teamSchema, request).team, call.signal);
      return {};
    }),

    AbandonTeam: calls.unary(async (request, call) => {
      await assertAdmin(call);
      await hub.abandonTeam(validate(teamSchema, request).team);
      teams.followDirectory();
      return {};
    }),

    DeleteTeam: calls.unary(async (request, call) => {
      await assertAdmin(call);
      const { team: name } = validate(teamSchema, request);
      const team = teams.named(name);
      if (!team) throw new PostriderError('not_found', `There is no team "${name}"`);
      const agents = await agentStates(team, await team.link.sessionSoon(call.signal), call.signal);
      const online = agents.filter(({ state }) => state !== 'offline').map((agent) => agent.name);
      if (online.length > 0) {
        throw new PostriderError(
          'wrong_state',
          `Team ${name} has members online: ${online.join(', ')}. Shut them down, or stop their relays and runners`,
        );
      }
      await hub.deleteTeam(name);
      teams.followDirectory();
      return {};
    }),

    RequireGates: calls.unary(async (request, call) => {
      await assertAdmin(call);
      const { team, gates } = validate(teamSchema.extend({ gates: z.array(z.enum(GATES)) }), request);
      await hub.requireGates(team, gates);
      return {};
    }),

    CreateInvitation: calls.unary(async (request, call) => {
      await assertAdmin(call);
      const { team, host, life } = validate(
        teamSchema.extend({ host: nameSchema, life: lifeField }),
        request,
      );
      return { invitation: await hub.invite(team, { host, lifeMs: life }, call.signal) };
    }),

    Join: calls.unary(async (request) =>
      hub.join(decodeCredential('invitation', request.invitation), validate(keysSchema, request)),
    ),

    CreateHubInvitation: calls.unary(async (request, call) => {
      await assertAdmin(call);
      const { name, life } = validate(namedSchema.extend({ life: lifeField }), request);
      return { invitation: await hub.inviteHub(name, life) };
    }),

    JoinHub: calls.unary(async ({ invitation, hubJson }) => {
      const clusterConfig = await hub.joinHub(
        decodeCredential('invitation', invitation),
        parseJson(hubJson, '"hubJson"'),
      );
      return { shareJson: JSON.stringify(clusterConfig) };
    }),

    CreateToken: calls.unary(async (request, call) => {
      await assertAdmin(call);
      const { team, agent, life: lifeMs, ...limits } = validate(tokenSchema, request);
      const onHeld = request.takeover ? 'take over' : 'refuse';
      return { token: await hub.createToken(team, { agent, onHeld, lifeMs, ...limits }, call.signal) };
    }),

    Revoke: calls.unary(async (request, call) => {
      await assertAdmin(call);
      const { team, ...options } = validate(revokeSchema, request);
      return hub.revoke(team, options);
    }),

    ClaimAgents: calls.unary(async (request, call) => {
      const { team, host } = await hostOf(call);
      return {
        rosterJson: JSON.stringify(
          await hub.claimAgents(team, { host, ...validate(claimSchema, request) }, call.signal),
        ),
      };
    }),

    ReleaseAgents: calls.unary(async (request, call) => {
      const { team, host } = await hostOf(call);
      await hub.releaseAgents(team, host, validate(agentsSchema, request).agents);
      return {};
    }),

    CreateQueue: calls.unary(async (request, call) => {
      const { team } = await callerWithAllQueues(call);
      await hub.createQueue(team, validate(namedSchema, request).name);
      return {};
    }),

    DeleteQueue: calls.unary(async (request, call) => {
      const { team, boards } = await callerWithAllQueues(call);
      const { name } = validate(namedSchema, request);
      const { board } = await boards.view(call.signal);
      await board.catchUp();
      const { pending, inProgress } = board.index.countsOf(name);
      if (pending + inProgress > 0) {
        throw new PostriderError(
          'wrong_state',
          `The queue "${name}" still has ${pending + inProgress} unfinished task(s)`,
        );
      }
      await hub.deleteQueue(team, name);
      return {};
    }),
  };
}
