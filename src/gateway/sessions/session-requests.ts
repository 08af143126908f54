// Who a request about sessions comes from, as the roster records it.
import { z } from 'zod';
import { PostriderError } from '../../core/errors.js';
import { nameSchema } from '../../core/team/names.js';
import type { Registration } from '../../core/team/roster.js';
import { shortened } from '../../core/text/text.js';
import { validate } from '../../core/validate.js';
import { digestOf } from '../../identity/secrets.js';
import type { Caller } from '../auth/caller.js';
import { refusalToActAs } from '../auth/principal.js';
import { registrationOf } from '../../core/team/session-names.js';

const requestSchema = z.object({
  origin: z.object({
    client: z.string().min(1).max(200),
    project: z.string().min(1).max(4096),
    machine: z.string().max(256),
  }),
});

export function originIn(request: object, { principal, session }: Caller): Omit<Registration, 'wanted'> {
  if (principal.isSession)
    throw new PostriderError('denied', "A session's client cannot open sessions or change their names");
  if (principal.isSpawned) {
    // Its host has registered its name, and releases every name of that origin when it ends.
    const {
      owner,
      origin = '',
      client = '',
      project = '',
    } = registrationOf(session.roster().agent(principal.name)) ?? {};
    if (owner !== principal.grant.secretHash) throw refusalToActAs(principal, principal.name);
    return { owner, origin, client, project };
  }
  const { client, project, machine } = validate(requestSchema, request).origin;
  // A host is one machine, whatever that is called today.
  const origin = digestOf('session', client, project, principal.type === 'host' ? '' : machine);
  return { owner: principal.grant.secretHash, origin, client, project: shortened(project, 200) };
}

export function registrationIn(request: { name: string }, caller: Caller): Registration {
  const { principal } = caller;
  const origin = originIn(request, caller);
  const isToken = principal.type === 'agent';
  const name = request.name || (isToken ? principal.name : '');
  if (isToken && name !== principal.name) throw refusalToActAs(principal, name);
  if (!name) throw new PostriderError('invalid', 'A session on a host needs a "name"');
  return { ...origin, wanted: validate(z.object({ name: nameSchema }), { name }).name };
}
