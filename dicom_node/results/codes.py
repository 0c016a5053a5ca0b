"""The coded concepts of the SEG and the SR, built once and shared between documents."""

from highdicom.sr import CodedConcept as Code

from engine.arteries import Artery
from engine.findings import Lesion, LesionKind
from engine.findings.run import CalibrationMethod

PRIVATE_SCHEME = "99ANGIONODE"

STENOSIS = Code("415582006", "SCT", "Stenosis")
FINDINGS: dict[LesionKind, Code] = {
    "stenosis": STENOSIS,
    # No standard code says "possible", and a program must not read either of these as a diagnosis.
    "possible occlusion": Code("OCCLUSION", PRIVATE_SCHEME, "Possible occlusion"),
    "unmeasured": Code("UNMEASURED", PRIVATE_SCHEME, "Region that could not be measured"),
}
LUMEN = Code("91747007", "SCT", "Lumen of blood vessel")
ABNORMAL_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
ANATOMICAL_STRUCTURE = Code("91723000", "SCT", "Anatomical Structure")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")

# OHIF labels a figure by its meaning and ignores the derivation, so the two meanings differ.
MLD = Code("397413000", "SCT", "Minimum lumen diameter")
REFERENCE_DIAMETER = Code("397413000", "SCT", "Reference lumen diameter")
MINIMUM = Code("255605001", "SCT", "Minimum")
RECONSTRUCTED = Code("122404", "DCM", "Reconstructed")
FITTED_REFERENCE = Code("122489", "DCM", "Curve Fitted Reference")
DS = Code("408715008", "SCT", "Lumen Diameter Stenosis")
AREA_STENOSIS = Code("408714007", "SCT", "Lumen Area Stenosis")
CIRCULAR_METHOD = Code("122473", "DCM", "Circular method")
LESION_LENGTH = Code("408716009", "SCT", "Stenotic Lesion Length")
DS_SPREAD = Code("DS-SPREAD", PRIVATE_SCHEME, "Range of diameter stenosis over frames")
CERTAINTY = Code("111012", "DCM", "Certainty of Finding")
MLD_SITE = Code("122382", "DCM", "Site of Lumen Minimum")
SYNTAX_SEGMENT = Code("SEGMENT", PRIVATE_SCHEME, "SYNTAX segment")

DEVICE = Code("121007", "DCM", "Device")
EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
ORIGINAL_SOURCE = Code("111040", "DCM", "Original Source")
COMMENT = Code("121106", "DCM", "Comment")
SUMMARY = Code("111017", "DCM", "CAD Processing and Findings Summary")
WITH_FINDINGS = Code("111242", "DCM", "All algorithms succeeded; with findings")
WITHOUT_FINDINGS = Code("111241", "DCM", "All algorithms succeeded; without findings")

CALIBRATION = Code("122505", "DCM", "Calibration")
CALIBRATION_METHOD = Code("122422", "DCM", "Calibration Method")
HORIZONTAL_SPACING = Code("111026", "DCM", "Horizontal Pixel Spacing")
VERTICAL_SPACING = Code("111066", "DCM", "Vertical Pixel Spacing")
CALIBRATIONS: dict[CalibrationMethod, Code] = {
    "isocentre": Code("122486", "DCM", "Geometric Isocenter"),
    "geometry": Code("122487", "DCM", "Geometric Non-Isocenter"),
    "fiducial": Code("122488", "DCM", "Calibration Object Used"),
    "header": Code("MODALITY", PRIVATE_SCHEME, "Corrected by the modality, method not stated"),
    "given": Code("GIVEN", PRIVATE_SCHEME, "Pixel size given by the user"),
}

MM = Code("mm", "UCUM", "mm")
PIXELS = Code("{pixels}", "UCUM", "pixels")
PERCENT = Code("%", "UCUM", "%")
MM_PER_PIXEL = Code("mm/{pixel}", "UCUM", "mm/pixel")

ARTERIES: dict[Artery | None, Code] = {
    "left main": Code("3227004", "SCT", "Left Main Coronary Artery"),
    "LAD": Code("59438005", "SCT", "Left Anterior Descending Coronary Artery"),
    "circumflex": Code("57396003", "SCT", "Circumflex Coronary Artery"),
    "RCA": Code("13647002", "SCT", "Right Coronary Artery"),
    None: Code("41801008", "SCT", "Coronary artery"),
}


def site(lesion: Lesion) -> Code:
    return ARTERIES[lesion.artery]
