import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';

export type RenewalReason = 'expired' | 'half-spent' | 'not-yet-valid' | 'other-issuer' | 'other-names';

/** Renewing at half-life leaves the other half for someone to notice that renewal fails. */
export function ageReason(cert: string, nowMs: number): 'expired' | 'half-spent' | undefined {
  const { validFrom, validTo } = new X509Certificate(cert);
  if (nowMs >= Date.parse(validTo)) return 'expired';
  return nowMs >= (Date.parse(validFrom) + Date.parse(validTo)) / 2 ? 'half-spent' : undefined;
}

/** Why a serving certificate needs renewing, if it does. */
export function renewalReason(
  cert: string,
  { ca, hosts, nowMs }: { ca: string; hosts: readonly string[]; nowMs: number },
): RenewalReason | undefined {
  const leaf = new X509Certificate(cert);
  const covers = (host: string): boolean =>
    (isIP(host) ? leaf.checkIP(host) : leaf.checkHost(host, { subject: 'never' })) !== undefined;
  if (!leaf.verify(new X509Certificate(ca).publicKey)) return 'other-issuer';
  if (!hosts.every(covers)) return 'other-names';
  if (nowMs < Date.parse(leaf.validFrom)) return 'not-yet-valid';
  return ageReason(cert, nowMs);
}
