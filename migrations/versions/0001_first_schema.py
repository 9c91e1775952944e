"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TIME = sa.DateTime(timezone=True).with_variant(sa.Text(), "sqlite")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("patient_id", sa.Text(), nullable=True),
        sa.Column("detail", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("seq", name="audit_pk"),
    )
    op.create_index("audit_by_arrival", "audit", ["site", "seq"])
    op.create_index("audit_by_patient", "audit", ["site", "patient_id", "seq"])
    op.create_table(
        "generation",
        sa.Column("value", sa.BigInteger(), nullable=False),
        sa.Column("checked_at", TIME, nullable=True),
    )
    op.create_table(
        "merged_patients",
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("into", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("site", "patient_id", name="merged_patients_pk"),
    )
    op.create_table(
        "model_versions",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("bundle", sa.LargeBinary(), nullable=False),
        sa.Column("added_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("model", "version", name="model_versions_pk"),
    )
    op.create_table(
        "pending_summaries",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq", name="pending_summaries_pk"),
    )
    op.create_index("pending_by_arrival", "pending_summaries", ["site", "model", "seq"])
    op.create_table(
        "replies",
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("key_digest", sa.Text(), nullable=False),
        sa.Column("status", sa.Integer(), nullable=False),
        sa.Column("media_type", sa.Text(), nullable=False),
        sa.Column("request_digest", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("site", "key_digest", name="replies_pk"),
    )
    op.create_table(
        "reply_patients",
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("key_digest", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("site", "key_digest", "patient_id", name="reply_patients_pk"),
    )
    op.create_index("replies_by_patient", "reply_patients", ["site", "patient_id"])
    op.create_table(
        "samples",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("added_in", sa.Integer(), nullable=False),
        sa.Column("model_version", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=True),
        sa.Column("observed_at", TIME, nullable=True),
        sa.Column("features", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="samples_pk"),
    )
    op.create_index("samples_by_patient", "samples", ["site", "patient_id"])
    op.create_index("samples_by_upload", "samples", ["site", "model", "added_in"])
    op.create_table(
        "scores",
        sa.Column("seq", SERIAL, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=True),
        sa.Column("observed_at", TIME, nullable=False),
        sa.Column("receipt", sa.Text(), nullable=False),
        sa.Column("retracted_at", TIME, nullable=True),
        sa.PrimaryKeyConstraint("seq", name="scores_pk"),
        sa.UniqueConstraint("id", name="scores_id_unique"),
    )
    op.create_index("scores_by_arrival", "scores", ["site", "model", "seq"])
    op.create_index("scores_by_patient", "scores", ["site", "patient_id", "model", "observed_at", "seq"])
    op.create_table(
        "sites",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("patient_id_system", sa.Text(), nullable=True),
        sa.Column("erasures", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="sites_pk"),
    )
    op.create_table(
        "summaries",
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("risk_rank", sa.Double(), nullable=False),
        sa.Column("rise_rank", sa.Double(), nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("site", "model", "patient_id", name="summaries_pk"),
    )
    op.create_index("summaries_by_rise", "summaries", ["site", "model", "rise_rank", "patient_id"])
    op.create_index("summaries_by_risk", "summaries", ["site", "model", "risk_rank", "patient_id"])
    op.create_table(
        "used_tokens",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("expires_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="used_tokens_pk"),
    )
    op.create_table(
        "issuers",
        sa.Column("issuer", sa.Text(), nullable=False),
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("jwks", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="issuers_site_fk"),
        sa.PrimaryKeyConstraint("issuer", name="issuers_pk"),
    )
    op.create_table(
        "keys",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("site", sa.Text(), nullable=True),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("expires_at", TIME, nullable=True),
        sa.Column("revoked_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="keys_site_fk"),
        sa.PrimaryKeyConstraint("id", name="keys_pk"),
        sa.UniqueConstraint("digest", name="keys_digest_unique"),
    )
    op.create_table(
        "memory_members",
        sa.Column("sample_id", sa.BigInteger(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["sample_id"], ["samples.id"], name="memory_members_sample_id_fk", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("sample_id", "version", name="memory_members_pk"),
    )
    op.create_table(
        "models",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("active_version", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["name", "active_version"],
            ["model_versions.model", "model_versions.version"],
            name="models_name_active_version_fk",
        ),
        sa.PrimaryKeyConstraint("name", name="models_pk"),
    )
    op.create_table(
        "outcomes",
        sa.Column("score_id", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("model_version", sa.Text(), nullable=False),
        sa.Column("outcome_at", TIME, nullable=True),
        sa.Column("recorded_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["score_id"], ["scores.id"], name="outcomes_score_id_fk", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("score_id", name="outcomes_pk"),
    )
    op.create_table(
        "memory_versions",
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("parent", sa.Integer(), nullable=False),
        sa.Column("restandardise", sa.Boolean(), nullable=False),
        sa.Column("prevalence", sa.Double(), nullable=True),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["model"], ["models.name"], name="memory_versions_model_fk"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="memory_versions_site_fk"),
        sa.PrimaryKeyConstraint("site", "model", "version", name="memory_versions_pk"),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("key_digest", sa.Text(), nullable=False),
        sa.Column("expires_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["key_digest"], ["keys.digest"], name="sessions_key_digest_fk"),
        sa.PrimaryKeyConstraint("digest", name="sessions_pk"),
    )
    op.create_table(
        "site_models",
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("memory_version", sa.Integer(), nullable=False),
        sa.Column("memory_revision", sa.Integer(), nullable=False),
        sa.Column("summary_round", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["model"], ["models.name"], name="site_models_model_fk"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="site_models_site_fk"),
        sa.PrimaryKeyConstraint("site", "model", name="site_models_pk"),
    )
    op.create_table(
        "tier_versions",
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("low_below", sa.Double(), nullable=False),
        sa.Column("high_above", sa.Double(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["model"], ["models.name"], name="tier_versions_model_fk"),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name="tier_versions_site_fk"),
        sa.PrimaryKeyConstraint("site", "model", "version", name="tier_versions_pk"),
    )
    op.execute("INSERT INTO generation (value) VALUES (0)")
