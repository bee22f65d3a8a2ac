//! Offers one key to the server.

use russh::keys::agent::AgentIdentity;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg, PublicKey};

use super::{Answer, Login};
use crate::transport::identity::{Holder, Identity};
use crate::transport::signer::{AgentSigner, Unsigned};

impl Login<'_> {
    pub(super) async fn offer(&mut self, identity: &Identity) -> Answer {
        let key = match (&identity.holder, &identity.public) {
            (Holder::Memory(key), _) => key.clone(),
            (Holder::Agent(held), Some(public)) => {
                return self.offer_unsigned(identity, public, Some(held)).await.ok()?;
            }
            (Holder::Agent(_), None) => return None,
            (Holder::Locked(path, text), public) => {
                // Nobody is asked for the passphrase of a key that the server does not want.
                if let Some(public) = public
                    && let Ok(answer) = self.offer_unsigned(identity, public, None).await
                {
                    return answer;
                }
                match self
                    .attempt
                    .pause(self.keyring.unlock(path, text, self.host, self.credentials))
                    .await
                {
                    Ok(key) => key,
                    Err(why) => return self.skip(&identity.label, why),
                }
            }
        };
        let hash = self.signature_hash(identity, key.public_key().key_data()).await?;
        let (key, user) = (PrivateKeyWithHashAlg::new(key, hash), &self.host.user);
        self.tried.push(identity.label.clone());
        match identity.certificate.clone() {
            Some(certificate) => {
                self.peer.handle.authenticate_openssh_cert(user, key, certificate).await.ok()
            }
            None => self.peer.handle.authenticate_publickey_direct(user, key).await.ok(),
        }
    }

    /// Asks whether the server wants the key, and only then has it signed. `Err` means that the
    /// server wants it and no signature came.
    async fn offer_unsigned(
        &mut self,
        identity: &Identity,
        public: &KeyData,
        held: Option<&AgentIdentity>,
    ) -> Result<Answer, Unsigned> {
        let Some(hash) = self.signature_hash(identity, public).await else { return Ok(None) };
        let mut signer = AgentSigner {
            agent: self.identities.agent.as_mut().zip(held),
            attempt: self.attempt,
            slow: false,
        };
        let (handle, user) = (&mut self.peer.handle, &self.host.user);
        let answer = match identity.certificate.clone() {
            Some(certificate) => {
                handle.authenticate_certificate_with(user, certificate, hash, &mut signer).await
            }
            None => {
                handle
                    .authenticate_publickey_with(
                        user,
                        PublicKey::new(public.clone(), ""),
                        hash,
                        &mut signer,
                    )
                    .await
            }
        };
        self.needs_person |= signer.slow;
        match &answer {
            Ok(_) => self.tried.push(identity.label.clone()),
            Err(Unsigned) if held.is_some() => {
                _ = self.skip(&identity.label, "the agent would not sign")
            }
            Err(Unsigned) => {}
        }
        answer.map(Some)
    }

    /// The hash to sign with, or `None` if no allowed algorithm fits the key.
    async fn signature_hash(
        &mut self,
        identity: &Identity,
        key: &KeyData,
    ) -> Option<Option<HashAlg>> {
        let allowed = |algorithm: Algorithm| {
            let name = if identity.certificate.is_some() {
                algorithm.to_certificate_type()
            } else {
                algorithm.to_string()
            };
            self.host.user_key_types.contains(&&*name)
        };
        let hash = if key.is_rsa() {
            // A server that names no algorithms predates SHA-2 signatures, or nearly so.
            let hashes = match self.peer.handle.best_supported_rsa_hash().await.ok()? {
                Some(Some(HashAlg::Sha512)) => {
                    vec![Some(HashAlg::Sha512), Some(HashAlg::Sha256), None]
                }
                Some(Some(_)) => vec![Some(HashAlg::Sha256), None],
                Some(None) | None => vec![None, Some(HashAlg::Sha256)],
            };
            hashes.into_iter().find(|&hash| allowed(Algorithm::Rsa { hash }))
        } else {
            allowed(key.algorithm()).then_some(None)
        };
        if hash.is_none() {
            self.skip(&identity.label, "PubkeyAcceptedAlgorithms does not allow its type");
        }
        hash
    }
}
