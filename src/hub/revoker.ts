import { accountWithout } from '../broker/accounts.js';
import type { Administration } from '../gateway/admin-service.js';
import type { AdministrationOptions } from './administration.js';
import { revocableNamed, revoke } from './revocation-rules.js';

/** One write records the roster's change and the account that shuts the host out, so every later push carries it. */
export function revoker({
  identity,
  registry,
  stewards,
  log,
}: Pick<AdministrationOptions, 'identity' | 'registry' | 'stewards' | 'log'>): Administration['revoke'] {
  return async (team, revoking) => {
    revocableNamed(registry.get(team), revoking);
    const steward = stewards.of(team);
    await steward.link.sessionSoon();
    const revoked = await registry.change(team, async (draft) => {
      const before = draft.hosts;
      const outcome = revoke(draft, revoking);
      const gone = before.find((host) => !draft.hosts.includes(host));
      if (gone) draft.account = await accountWithout(identity.keys.operator, draft.account, gone.natsKey);
      return outcome;
    });
    if (revoked.type === 'host') await steward.publishAccount();
    await steward.publishRoster();
    log.info({ team, [revoked.type]: revoking.name, agents: revoked.agents }, `Revoked a ${revoked.type}`);
    return revoked;
  };
}
